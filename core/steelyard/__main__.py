from steelyard.cli.main import start

start()
