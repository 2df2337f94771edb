"""Every task on a GPU. Needs PyTorch alone: `pytest tests/gpu --confcutdir=tests/gpu`."""

import copy
from itertools import zip_longest

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from raycipe.benchmarks.models import TrainingStep
from raycipe.training.group import Group
from raycipe.training.update import Updater, uses_bfloat16
from raycipe_models.catalog import task_paths
from raycipe_models.schedules import Clock
from raycipe_models.task import Decoding
from tests.support import toys

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

GPU = torch.device("cuda")
CLOCK = Clock(step=5, steps_per_epoch=4, total_steps=12)
MODELS = {name: (name, {}) for name in task_paths() if name != "svpc"} | {
    f"svpc-{variant}": ("svpc", {"variant": variant}) for variant in ("v", "vi", "viv", "vivt")
}
every_model = pytest.mark.parametrize("model", MODELS)


@pytest.fixture(autouse=True)
def exact_float32():
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


class Toy(toys.Toy):
    def __init__(self, model, **settings):
        name, own = MODELS[model]
        super().__init__(name, **own, **settings)

    def on(self, device):
        return copy.deepcopy(self.task).to(device)

    def losses_and_gradients(self, device, precision="float32"):
        task = self.on(device).train()
        task.latent_noise = task.gumbel_noise = lambda like: torch.full_like(like, 0.5)
        updater = Updater(task, self.optim, Group(device=device), precision=precision)
        losses = updater.backward(self.records(), CLOCK, seed=0)
        gradients = [weight.grad.flatten().cpu() for weight in task.parameters() if weight.grad is not None]
        return {name: float(loss) for name, loss in losses.items()}, torch.cat(gradients)


@every_model
def test_losses_and_gradients_equal_the_cpus(model):
    toy = Toy(model, dropout=0)
    (losses, gradients), (expected_losses, expected) = map(toy.losses_and_gradients, (GPU, torch.device("cpu")))
    assert losses == pytest.approx(expected_losses, rel=1e-4)
    assert (gradients - expected).norm() < 2e-3 * expected.norm()


@every_model
def test_bfloat16_stays_close_to_float32(model):
    if not uses_bfloat16("auto", GPU):
        pytest.skip("this GPU has no bfloat16")
    toy = Toy(model, dropout=0)
    (losses, gradients), (exact_losses, exact) = (toy.losses_and_gradients(GPU, p) for p in ("bfloat16", "float32"))
    assert losses != exact_losses
    assert losses == pytest.approx(exact_losses, rel=0.03)
    assert torch.cosine_similarity(gradients, exact, 0) > 0.98


@every_model
@pytest.mark.parametrize("beam", [1, 3])
def test_a_model_trained_on_the_gpu_writes_the_same_on_the_cpu(model, beam):
    toy = Toy(model)
    if beam > 1 and not toy.task.can_beam_search:
        pytest.skip("no beam search")
    task, records = toy.on(GPU), toy.records()
    validate = torch.no_grad()(lambda: task.eval().validation_losses(task.collate(records).to(GPU)))
    before = validate()
    step = TrainingStep(task, toy.optim, "auto")
    for _ in range(20):
        step(records)
    after = validate()
    assert all(after[name][0] < before[name][0] for name in task.validation_loss_names)

    def sentences(device):
        with torch.no_grad():
            decoding = Decoding(samples=2 * task.can_sample, beam=beam)
            written = task.to(device).generate(task.collate(records).to(device), decoding)
        return [[(step.sentence, step.samples, step.span) for step in steps] for steps in written]

    videos = zip(sentences(GPU), sentences(torch.device("cpu")), strict=True)
    same = [a == b for pair in videos for a, b in zip_longest(*pair)]
    assert sum(same) >= 0.9 * len(same)  # rounding may decide between two words that all but tie


@every_model
@pytest.mark.parametrize("precision", ["float32", "auto"])
def test_the_host_never_waits_within_a_step(model, precision):
    toy = Toy(model)
    step = TrainingStep(toy.on(GPU), toy.optim, precision)
    step(toy.records())
    before = [weight.detach().clone() for weight in step.updater.task.parameters()]
    torch.cuda.set_sync_debug_mode("error")
    try:
        step(toy.records(seed=1))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert not all(map(torch.equal, before, step.updater.task.parameters()))


class Uploads(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.pinned = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        if operation is torch.ops.aten._to_copy.default and result.is_cuda and args[0].is_cpu and args[0].numel():
            self.pinned.append(args[0].is_pinned())
        return result


@every_model
def test_batches_reach_the_gpu_from_pinned_memory(model):
    toy = Toy(model)
    step = TrainingStep(toy.on(GPU), toy.optim, "auto")
    step(toy.records())
    with Uploads() as uploads:
        step(toy.records(seed=1))
    assert uploads.pinned
    assert all(uploads.pinned)
