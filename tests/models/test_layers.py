import pytest
import torch
from torch.nn import functional

from raycipe_models import layers
from raycipe_models.cross_entropy import summed_cross_entropy


@pytest.fixture(autouse=True)
def seeded_and_on_the_fast_route(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(layers, "_ONEDNN_PAYS_FROM", 1)


def with_gradients(output, inputs):
    weights = torch.linspace(-1, 2, output.numel()).view(output.shape)
    return output, *torch.autograd.grad((output * weights).sum(), inputs)


@pytest.mark.parametrize("shape", [(1, 24), (7, 24), (3, 5, 24), (24,), (0, 24)])
@pytest.mark.parametrize("layout", ["plain", "transposed", "sliced"])
def test_linear_equals_pytorchs(shape, layout):
    weight = {"plain": torch.randn(9, 24), "transposed": torch.randn(24, 9).T, "sliced": torch.randn(9, 48)[:, ::2]}
    inputs = [tensor.requires_grad_() for tensor in (torch.randn(shape), weight[layout], torch.randn(9))]
    for given in inputs, inputs[:2]:
        ours, plain = (with_gradients(linear(*given), given) for linear in (layers.linear, functional.linear))
        torch.testing.assert_close(ours, plain, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("rate", [0.1, 0.4, 0.9])
def test_dropout_drops_its_share_at_every_position_and_keeps_the_mean(rate):
    x = torch.ones(40_001, 4, requires_grad=True)
    torch.manual_seed(1)
    dropped = layers.dropout(x, rate)
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([rate] * 4, abs=0.01)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / (1 - rate)], rel=1e-3)
    assert torch.equal(torch.autograd.grad(dropped.sum(), x)[0], dropped)
    torch.manual_seed(1)
    assert torch.equal(layers.dropout(x, rate), dropped)
    assert torch.equal(layers.Dropout(rate).eval()(x), x)


def test_attention_with_dropout_is_the_fused_one_when_nothing_is_dropped():
    inputs = [torch.randn(2, 3, 5, 4, requires_grad=True) for _ in range(3)]
    visible = (torch.rand(2, 1, 5, 5) < 0.5) | torch.eye(5, dtype=torch.bool)
    ours, fused, dropped = (with_gradients(layers.attend(*inputs, visible, rate), inputs) for rate in (1e-9, 0, 0.5))
    torch.testing.assert_close(ours, fused)
    assert not torch.allclose(dropped[0], fused[0])


@pytest.mark.parametrize("sureness", [0, 12])
def test_cross_entropy_in_bfloat16_keeps_the_loss_and_gradients_of_a_sure_model(sureness):
    layer, targets = torch.nn.Linear(50, 50), torch.randint(50, (1100,))
    with torch.no_grad():
        layer.weight += sureness * torch.eye(50)
    hidden = functional.one_hot(targets, 50).float().requires_grad_()
    inputs = (hidden, layer.weight)
    with torch.autocast("cpu", torch.bfloat16):
        ours = summed_cross_entropy(hidden, layer, targets)
        with torch.no_grad():
            assert summed_cross_entropy(hidden, layer, targets).item() == pytest.approx(ours.item(), rel=0.01)
    exact = functional.cross_entropy(layer(hidden).double(), targets, reduction="sum")
    for found, expected in zip(with_gradients(ours, inputs), with_gradients(exact, inputs), strict=True):
        assert (found - expected).norm() < 0.03 * expected.norm()
