"""A network run on prompts one token at a time, with its cache."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from raycipe_models.lm.network import embed, logits_at, mask_of, pad, start_token

_ROWS_AT_ONCE = 96
# Every row attends to the whole of a shared sequence, so a long one costs a CPU more than it saves.
_SHARED_TOKENS = {"cpu": 512}
_SHARED_TOKENS_ELSEWHERE = 4096

Prompts = Sequence[list[int]]


class Writer(Protocol):
    """Sentences under way, one a row."""

    logits: Tensor
    """Of each row's next token."""

    def keep(self, rows: Sequence[int]) -> None:
        """Go on with these rows, each as often as it is named."""

    def advance(self, tokens: Sequence[int]) -> None: ...


def writers(network: Any, prompts: Prompts, features: Tensor | None, rows: int) -> Iterator[tuple[list[int], Writer]]:
    """Groups of the prompts' indices, each with its writer. A prompt will grow to `rows` rows."""
    most = max(1, _ROWS_AT_ONCE // rows)
    if _can_share(network):
        for group in _consecutive(prompts, most, _SHARED_TOKENS.get(network.device.type, _SHARED_TOKENS_ELSEWHERE)):
            yield group, SharedWriter(network, [prompts[at] for at in group], features)
        return
    kind = DecoderWriter if network.config.is_encoder_decoder else PaddedWriter
    order = sorted(range(len(prompts)), key=lambda at: len(prompts[at]))
    for first in range(0, len(order), most):
        group = order[first : first + most]
        yield group, kind(network, [prompts[at] for at in group], features)


def _can_share(network: Any) -> bool:
    """Windows, recurrence and ALiBi go by a token's place in the sequence, whatever the mask says."""
    from transformers.cache_utils import DynamicCache, DynamicLayer

    if network.config.is_encoder_decoder or not network.is_backend_compatible():
        return False
    return all(type(layer) is DynamicLayer for layer in DynamicCache(config=network.config).layers)


def _continues(prompt: list[int], earlier: list[int]) -> bool:
    return prompt[: len(earlier)] == earlier


def _consecutive(prompts: Prompts, most: int, tokens: int) -> Iterator[list[int]]:
    group: list[int] = []
    used = 0
    for at, prompt in enumerate(prompts):
        shared = len(prompts[at - 1]) if group and _continues(prompt, prompts[at - 1]) else 0
        if group and (len(group) == most or (not shared and used + len(prompt) > tokens)):
            yield group
            group, used, shared = [], 0, 0
        group.append(at)
        used += len(prompt) - shared
    if group:
        yield group


class SharedWriter:
    """A causal model's rows in one sequence, where each sees only its own prompt and words.

    A recipe is then read once for all its steps, and beams and draws copy no cache.
    """

    logits: Tensor

    def __init__(self, network: Any, prompts: Prompts, features: Tensor | None) -> None:
        self.network, self.device = network, network.device
        self.cache: Any = None
        tokens: list[int] = []
        starts: list[int] = []
        own_starts, start = [], 0
        for prompt in prompts:
            if not _continues(prompt, tokens[start:]):
                start = len(tokens)
            tokens[start:] = prompt
            starts += [start] * (len(tokens) - len(starts))
            own_starts.append(start)
        places, first = torch.arange(len(tokens), device=self.device), torch.tensor(starts, device=self.device)
        sees = (places >= first[:, None]) & (places <= places[:, None])
        self.lengths = torch.tensor(list(map(len, prompts)), device=self.device)
        ends = torch.tensor(own_starts, device=self.device) + self.lengths - 1
        with logits_at(network, (0, ends)):
            self._run(tokens, features, sees, places - first)
        self.sees = sees[ends]

    def keep(self, rows: Sequence[int]) -> None:
        index = torch.tensor(rows, device=self.device)
        self.sees, self.lengths, self.logits = self.sees[index], self.lengths[index], self.logits[index]

    def advance(self, tokens: Sequence[int]) -> None:
        self.sees = torch.cat([self.sees, torch.eye(len(tokens), dtype=torch.bool, device=self.device)], 1)
        self._run(tokens, None, self.sees, self.lengths)
        self.lengths = self.lengths + 1

    def _run(self, tokens: Sequence[int], features: Tensor | None, sees: Tensor, positions: Tensor) -> None:
        output = self.network(
            inputs_embeds=embed(self.network, torch.tensor([tokens], device=self.device), features),
            attention_mask=torch.where(sees, 0.0, -torch.inf)[None, None],
            position_ids=positions[None],
            cache=self.cache,
            use_cache=True,
        )
        self.cache, self.logits = output.cache, output.logits[0]


class PaddedWriter:
    """Any causal model, with a padded sequence for each row."""

    logits: Tensor

    def __init__(self, network: Any, prompts: Prompts, features: Tensor | None) -> None:
        self.network, self.device = network, network.device
        self.cache: Any = None
        self.mask = mask_of(prompts).flip(1).to(self.device)
        self._run(pad([prompt[::-1] for prompt in prompts], 0).flip(1).to(self.device), features)

    def keep(self, rows: Sequence[int]) -> None:
        if list(rows) != list(range(len(self.mask))):
            index = torch.tensor(rows, device=self.device)
            self.cache.reorder_cache(index)
            self.mask, self.logits = self.mask[index], self.logits[index]

    def advance(self, tokens: Sequence[int]) -> None:
        self.mask = torch.nn.functional.pad(self.mask, (0, 1), value=1)
        self._run(torch.tensor(tokens, device=self.device)[:, None], None)

    def _run(self, tokens: Tensor, features: Tensor | None) -> None:
        with logits_at(self.network, (slice(None), -1)):
            output = self.network(
                inputs_embeds=embed(self.network, tokens, features),
                attention_mask=self.mask,
                position_ids=(self.mask.cumsum(1) - 1).clamp(min=0)[:, -tokens.shape[1] :],
                cache=self.cache,
                use_cache=True,
            )
        self.cache, self.logits = output.cache, output.logits[0]


class DecoderWriter:
    """An encoder-decoder model, which encodes the prompts once."""

    logits: Tensor

    def __init__(self, network: Any, prompts: Prompts, features: Tensor | None) -> None:
        self.network, self.device = network, network.device
        self.cache: Any = None
        self.mask = mask_of(prompts).to(self.device)
        vectors = embed(network, pad(prompts, 0).to(self.device), features)
        self.encoded = network.get_encoder()(inputs_embeds=vectors, attention_mask=self.mask)[0]
        self.advance([start_token(network)] * len(prompts))

    def keep(self, rows: Sequence[int]) -> None:
        if list(rows) != list(range(len(self.mask))):
            index = torch.tensor(rows, device=self.device)
            self.cache.reorder_cache(index)
            self.mask, self.encoded, self.logits = self.mask[index], self.encoded[index], self.logits[index]

    def advance(self, tokens: Sequence[int]) -> None:
        output = self.network(
            encoder_outputs=(self.encoded,),
            attention_mask=self.mask,
            decoder_input_ids=torch.tensor(tokens, device=self.device)[:, None],
            cache=self.cache,
            use_cache=True,
        )
        self.cache, self.logits = output.cache, output.logits[:, -1]
