"""The models, in PyTorch alone: no Ray, no store, no printing."""
