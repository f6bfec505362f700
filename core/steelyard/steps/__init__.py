"""What all methods of one kind share: checking, verifying and describing."""
