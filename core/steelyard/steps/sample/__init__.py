"""Drawing a sample from a frame."""
