from steelyard.cli.main import main

main(prog_name="steelyard")
