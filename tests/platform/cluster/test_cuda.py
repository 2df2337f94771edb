import pytest
import torch

from raycipe.cluster.cuda import CudaSetup, require_cuda
from raycipe.errors import UserError

BUILT_FOR = ("sm_75", "sm_90a", "sm_100", "compute_120")


@pytest.mark.parametrize(
    ("setup", "cause"),
    [
        (CudaSetup("2.13.0+cpu", None, (13, 0)), "2.13.0+cpu is built without CUDA"),
        (CudaSetup("2.13.0", "13.0", None), "LD_LIBRARY_PATH"),
        (CudaSetup("2.13.0", "13.0", (12, 4)), "built for CUDA 13.0, but the NVIDIA driver runs at most CUDA 12.4"),
        (CudaSetup("2.13.0", "13.0", (13, 0), (7, 0), BUILT_FOR), "the GPU is sm_70"),
    ],
)
def test_a_mismatch_is_named(setup, cause):
    assert cause in setup.mismatch()


@pytest.mark.parametrize("capability", [(7, 5), (8, 6), (12, 1)])
def test_a_newer_gpu_or_an_older_minor_driver_is_no_mismatch(capability):
    assert CudaSetup("2.13.0", "12.8", (12, 2), capability, BUILT_FOR).mismatch() is None


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
@pytest.mark.parametrize("index", [None, 0])
def test_the_product_fails_here_with_its_cause(index):
    with pytest.raises(UserError, match=r"cannot use the GPU: .*(built without CUDA|libcuda).*--gpus-per-worker 0"):
        require_cuda(index)
