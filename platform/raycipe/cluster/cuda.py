"""Whether PyTorch can compute on this machine's GPUs, and if not, why. Ray counts GPUs without asking it."""

import ctypes
import logging
import shutil
import warnings
from dataclasses import dataclass
from typing import Self

from raycipe.errors import UserError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CudaSetup:
    torch: str
    wheel_cuda: str | None
    driver_cuda: tuple[int, int] | None
    """The newest CUDA that the driver runs; None if its library does not load."""
    capability: tuple[int, int] | None = None
    architectures: tuple[str, ...] = ()

    @classmethod
    def of_this_process(cls) -> Self:
        import torch

        capability = torch.cuda.get_device_capability() if torch.cuda.is_initialized() else None
        return cls(torch.__version__, torch.version.cuda, _driver_cuda(), capability, (*torch.cuda.get_arch_list(),))

    def mismatch(self) -> str | None:
        if not self.wheel_cuda:
            return f"PyTorch {self.torch} is built without CUDA. Install a CUDA build of it"
        if not self.driver_cuda:
            return (
                "the NVIDIA driver's libcuda.so.1 does not load. Install the driver, or put the library's folder in "
                "LD_LIBRARY_PATH (on GKE, /usr/local/nvidia/lib64)"
            )
        if self.driver_cuda[0] < int(self.wheel_cuda.partition(".")[0]):
            return (
                f"PyTorch {self.torch} is built for CUDA {self.wheel_cuda}, but the NVIDIA driver runs at most CUDA "
                f"{self.driver_cuda[0]}.{self.driver_cuda[1]}. Upgrade the driver, or install a build for an older CUDA"
            )
        built_for = [divmod(int("".join(filter(str.isdigit, name))), 10) for name in self.architectures]
        if self.capability and built_for and self.capability < min(built_for):
            return (
                f"the GPU is sm_{self.capability[0]}{self.capability[1]}, but PyTorch {self.torch} has kernels only "
                f"for {', '.join(self.architectures)}. Install a build for an older CUDA, or use a newer GPU"
            )
        return None


def _driver_cuda() -> tuple[int, int] | None:
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return None
    return version.value // 1000, version.value % 1000 // 10


def require_cuda(index: int | None = None) -> str:
    """Compute on the current GPU, or make this one current first, with cuBLAS and cuDNN. Returns the GPU's name."""
    import torch

    try:
        with warnings.catch_warnings(action="ignore"):
            if index is not None:
                torch.cuda.init()
                torch.cuda.set_device(index)
            square = torch.ones(8, 8, device="cuda")
            total = torch.nn.functional.conv1d((square @ square)[None], square[..., None]).sum().item()
    except (AssertionError, OSError, RuntimeError) as error:  # a build without CUDA asserts
        said = str(error).strip().partition("\n")[0]
        cause = CudaSetup.of_this_process().mismatch() or (
            f"{said}. See that `nvidia-smi` shows a free GPU, and that LD_LIBRARY_PATH holds no other CUDA or cuDNN"
        )
        raise UserError(f"PyTorch cannot use the GPU: {cause}. With --gpus-per-worker 0 a job runs on CPUs") from error
    if total != 8**4:
        raise UserError(f"the GPU computed {total} for a product that is {8**4}. Take its machine out of use")
    return torch.cuda.get_device_name()


def worker_device(gpus: float) -> str:
    """For a worker with this share of a GPU. Checked, as its node may have joined after the job's own checks."""
    if gpus:
        require_cuda()
    return "cuda" if gpus else "cpu"


def usable_gpus() -> int:
    """Those of this machine that PyTorch can use with CUDA. Ray would also count the GPU of Apple silicon."""
    import torch

    if cause := why_gpus_are_unused():
        log.warning("This machine's GPUs stay unused: %s", cause)
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def why_gpus_are_unused() -> str | None:
    """On a machine that has NVIDIA's driver, where PyTorch finds no GPU for a fault of the installation."""
    import torch

    is_unused = shutil.which("nvidia-smi") and not torch.cuda.is_available()
    return CudaSetup.of_this_process().mismatch() if is_unused else None
