"""What a device is good at, and which of PyTorch's kernels to avoid there."""

import os

import torch

# cuDNN plans its attention anew for each shape, and ours change with every batch.
torch.backends.cuda.enable_cudnn_sdp(False)
# PyTorch reads the variable on import, which the caller's program may have done before this package set it.
if os.environ["TORCH_DISABLE_NATIVE_JIT"] == "1" and (_native := getattr(torch.backends, "python_native", None)):
    for _compiler in _native.all_dsls:
        getattr(_native, _compiler).enabled = False


def has_fast_bfloat16(device: torch.device | str) -> bool:
    """Whether the hardware has instructions for it. Emulated, it is slower than float32."""
    if torch.device(device).type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def fastest_dtype(device: str) -> torch.dtype:
    return torch.bfloat16 if has_fast_bfloat16(device) else torch.float32
