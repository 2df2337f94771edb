from raycipe.cli.main import run

run()
