"""The models, in PyTorch alone: no Ray, no store, no printing."""

import os

# PyTorch would hand some small CUDA products to Triton, which needs a C compiler and Python's headers on every node.
os.environ.setdefault("TORCH_DISABLE_NATIVE_JIT", "1")
