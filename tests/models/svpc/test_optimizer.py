import copy

import pytest
import torch

from raycipe_models.captioning.task import UncorrectedAdam
from raycipe_models.schedules import OptimConfig
from tests.support.captioning import build


def test_updates_follow_the_formula_across_a_reload():
    torch.manual_seed(0)
    weight = torch.randn(5, dtype=torch.float64, requires_grad=True)
    expected, m, v = weight.detach().clone(), 0, 0
    optimizer = UncorrectedAdam([{"params": [weight], "weight_decay": 0.01}], lr=1.0)
    for lr in (0.0, 0.1, 0.3, 0.2):
        weight.grad = torch.randn_like(weight) * torch.logspace(-7, 1, 5)
        m, v = 0.9 * m + 0.1 * weight.grad, 0.999 * v + 0.001 * weight.grad**2
        expected -= lr * (m / (v.sqrt() + 1e-6) + 0.01 * expected)
        optimizer.param_groups[0]["lr"] = lr
        optimizer.step()
        torch.testing.assert_close(weight.detach(), expected, rtol=1e-12, atol=0)
        state = copy.deepcopy(optimizer.state_dict())
        optimizer = UncorrectedAdam([{"params": [weight]}], lr=1.0)
        optimizer.load_state_dict(state)


@pytest.mark.parametrize(
    ("model", "exempt_gains"),
    [
        ("vivt", ("attended.norm.weight", "output.norm.weight", "head.norm.weight")),
        ("mart", ("attended.norm.weight", "output.norm.weight", "head.norm.weight", ":norm.weight")),
        ("transformer-xl", ("head.norm.weight", ":norm.weight")),
    ],
)
def test_decay_spares_biases_and_only_some_gains(model, exempt_gains):
    task = build(model)
    groups = task.make_optimizer(OptimConfig(weight_decay=0.02)).param_groups
    decay = {id(p): group["weight_decay"] for group in groups for p in group["params"]}
    for name, parameter in task.named_parameters():
        exempt = "bias" in name or f":{name}".endswith(exempt_gains)
        assert decay[id(parameter)] == (0 if exempt else 0.02), name
