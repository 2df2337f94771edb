"""Train, tune and run cooking-video models on Ray."""
