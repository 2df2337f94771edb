"""A `transformers` causal or encoder-decoder model, made ready for tuning and run on batches of tokens."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn

from raycipe_models.encoders.snapshot import Snapshot
from raycipe_models.errors import UserError
from raycipe_models.lm.config import LanguageModelConfig
from raycipe_models.task import Batch

IGNORED = -100
# A further pass costs a CPU about as much as this many tokens of padding.
_PASS_TOKENS = 48


class BaseModelFiles(Snapshot):
    KIND = "model"
    REMEDY = "Check the name and the connection, or give a folder that holds the model"


@dataclass(frozen=True)
class Example:
    """A negative token `~row` stands for that row of the batch's features."""

    inputs: list[int]
    labels: list[int]
    """For a causal model, one for each input: the token that follows it, or `IGNORED`. Else the decoder's targets."""


@dataclass
class Padded(Batch):
    inputs: Tensor
    mask: Tensor
    labels: Tensor

    @classmethod
    def of(cls, examples: Sequence[Example]) -> Self:
        inputs = [example.inputs for example in examples]
        return cls(pad(inputs, 0), mask_of(inputs), pad([example.labels for example in examples], IGNORED))


def pad(rows: Sequence[Sequence[int]], value: int) -> Tensor:
    longest = max(map(len, rows))
    return torch.tensor([[*row, *[value] * (longest - len(row))] for row in rows])


def mask_of(rows: Sequence[Sequence[int]]) -> Tensor:
    return pad([[1] * len(row) for row in rows], 0)


def by_length(examples: Sequence[Example]) -> list[list[Example]]:
    """Groups of like length, cut where the padding saved is worth another pass."""
    ordered = sorted(examples, key=lambda example: len(example.inputs))
    cheapest: list[tuple[int, list[list[Example]]]] = [(0, [])]
    for end, longest in enumerate(ordered, 1):
        costs = [cheapest[start][0] + _PASS_TOKENS + (end - start) * len(longest.inputs) for start in range(end)]
        start = costs.index(min(costs))
        cheapest.append((costs[start], [*cheapest[start][1], ordered[start:end]]))
    return cheapest[-1][1]


def load_network(snapshot: Snapshot, dropout: float | None) -> Any:
    from transformers.activations import NewGELUActivation

    settings = snapshot.load("AutoConfig")
    if dropout is not None:
        rates = [key for key, value in settings.to_dict().items() if "drop" in key and isinstance(value, float)]
        settings.update({key: dropout for key in rates if "layerdrop" not in key})
    auto_class = "AutoModelForSeq2SeqLM" if settings.is_encoder_decoder else "AutoModelForCausalLM"
    network = snapshot.load(auto_class, config=settings, dtype=torch.float32)
    for name, module in list(network.named_modules()):
        if isinstance(module, NewGELUActivation):  # the same function in one pass over memory, not eight
            network.set_submodule(name, nn.GELU("tanh"))
    return network


def choose_trained_weights(network: Any, config: LanguageModelConfig) -> None:
    from transformers.modeling_layers import GradientCheckpointingLayer

    reader = network.get_encoder() if network.config.is_encoder_decoder else network
    layers = [module for module in reader.modules() if isinstance(module, GradientCheckpointingLayer)]
    if config.frozen_layers > len(layers):
        raise UserError(f"model.frozen_layers is {config.frozen_layers}, but {config.base} has only {len(layers)}")
    if config.lora_rank:
        import peft

        adapters = peft.LoraConfig(r=config.lora_rank, lora_alpha=2 * config.lora_rank, target_modules="all-linear")
        peft.inject_adapter_in_model(adapters, network)
    frozen: list[nn.Module] = [*layers[: config.frozen_layers]]
    if config.frozen_embeddings:
        frozen += [network.get_output_embeddings(), *(m for m in network.modules() if isinstance(m, nn.Embedding))]
    for module in frozen:
        module.requires_grad_(False)
    if config.gradient_checkpointing:
        network.activation_checkpointing_enable({"use_reentrant": False})
        network.disable_input_require_grads()  # it would send gradients through the frozen layers for nothing


def embed(network: Any, tokens: Tensor, features: Tensor | None) -> Tensor:
    vectors: Tensor = network.get_input_embeddings()(tokens.clamp(min=0))
    if features is None or not len(features):
        return vectors
    return torch.where((tokens < 0)[..., None], features[(~tokens).clamp(min=0)].to(vectors.dtype), vectors)


@contextmanager
def logits_at(network: Any, places: Any) -> Iterator[None]:
    """The network's logits become `[1, places, vocabulary]`. Elsewhere they would be most of its work and memory."""
    hook = network.get_output_embeddings().register_forward_pre_hook(lambda _, given: given[0][places][None])
    try:
        yield
    finally:
        hook.remove()


def summed_loss(network: Any, batch: Padded, features: Tensor | None) -> Tensor:
    scored = batch.labels != IGNORED
    inputs = {"inputs_embeds": embed(network, batch.inputs, features), "use_cache": False}
    if network.config.is_encoder_decoder:
        shifted = nn.functional.pad(batch.labels[:, :-1].clamp(min=0), (1, 0), value=start_token(network))
        inputs |= {"attention_mask": batch.mask, "decoder_input_ids": shifted}
    with logits_at(network, scored):
        logits = network(**inputs).logits[0]
    return nn.functional.cross_entropy(logits.float(), batch.labels[scored], reduction="sum")


def start_token(network: Any) -> int:
    return int(network.generation_config.decoder_start_token_id)
