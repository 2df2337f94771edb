"""Copying from the ingredient list, which the paper does not do.

A detector reads from each step's vector which listed words the step used. From that, a slot knows whether it was
just used, is used up, or is the next in the list. The detector sees features and never text, so this works on video.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from raycipe_models.layers import Linear
from raycipe_models.next_step.batch import GepsanBatch
from raycipe_models.next_step.config import NextStepConfig
from raycipe_models.next_step.encoders import mlp
from raycipe_models.next_step.slots import EMPTY, Slots

NEVER = -1e4
"""A finite logit, so that a row without any slot stays free of NaN."""
_HISTORY_FACTS, _CUES, _SENTENCE_FACTS = 11, 11, 5


@dataclass(frozen=True)
class Listing:
    """The ingredient lists of a batch, as each step finds them."""

    slots: Slots
    recipe: Tensor
    keys: Tensor
    """`[recipes, slots, word width]`"""
    cues: Tensor
    """`[steps, slots, cues]` from the earlier steps alone."""
    mention_logits: Tensor
    """`[steps, slots]` from each step's own vector."""


@dataclass(frozen=True)
class Readers:
    """The decoder states that look at a listing: target tokens in training, unfinished sentences in decoding."""

    step: Tensor
    place: Tensor
    """Each one's row when they are padded to `most` a recipe."""
    most: int
    written: Tensor
    """`[readers, slots]` whether the sentence has that word already."""
    just_written: Tensor


class IngredientPointer(nn.Module):
    def __init__(self, config: NextStepConfig) -> None:
        super().__init__()
        words, slot = config.word_width, config.word_width + _CUES
        self.keys = mlp(2 * words, words, words)
        self.detector = nn.Sequential(nn.LayerNorm(config.width), mlp(config.width, config.width, words))
        self.detected_words = Linear(words, words)
        self.cues = mlp(_HISTORY_FACTS, 32, _CUES)
        self.upcoming_score = Linear(_CUES, 1, bias=False)
        self.upcoming = Linear(slot, config.width)
        self.query = Linear(config.decoder_width, slot + _SENTENCE_FACTS)
        self.read = Linear(slot, config.decoder_width)

    def listing(self, embedded: Tensor, steps: Tensor, batch: GepsanBatch) -> Listing:
        """`embedded` holds the slots' word vectors, and `steps` each step's own vector."""
        slots = batch.slots
        assert slots is not None
        keys = self.keys(torch.cat([embedded, embedded.roll(1, 1) * slots.continues[..., None]], dim=-1))
        longest = batch.visible.shape[-1]
        place = batch.recipe * longest + batch.position
        detected = self.detector(steps.to(embedded.dtype))[:, None]
        logits = _by_recipe(detected, self.detected_words(embedded).mT, place, longest)[:, 0]
        logits = logits.float() * embedded.shape[-1] ** -0.5 - 2  # most steps name few of the listed words
        cues = self.cues(_history_facts(logits.detach().sigmoid(), place, batch, slots.words != EMPTY))
        return Listing(slots, batch.recipe, keys, cues, logits)

    def mention_loss(self, listing: Listing, steps: Tensor) -> Tensor:
        logits, labels = listing.mention_logits.index_select(0, steps), listing.slots.mentions[steps]
        listed = (listing.slots.words != EMPTY)[listing.recipe[steps]]
        losses = functional.binary_cross_entropy_with_logits(logits, labels.to(logits.dtype), reduction="none")
        return (losses * listed).sum()

    def summary(self, listing: Listing) -> Tensor:
        """`[steps, width]` what is likely to be used next, for the context."""
        scores = self.upcoming_score(listing.cues).float().mT
        weights = scores.masked_fill(_padding(listing.slots)[listing.recipe, None], NEVER).softmax(-1)
        slots = torch.cat([listing.keys.index_select(0, listing.recipe), listing.cues], dim=-1)
        return self.upcoming((weights @ slots)[:, 0])

    def forward(self, hidden: Tensor, listing: Listing, readers: Readers) -> tuple[Tensor, Tensor]:
        """`[readers, ways, width]` states with what they read, and `[readers, ways, slots]` logits for copying."""
        slots, keys, recipe = listing.slots, listing.keys, listing.recipe[readers.step]
        continues, follows = slots.continues[recipe], readers.just_written.roll(1, 1)
        facts = [readers.written, readers.written.roll(1, 1), follows & continues, follows & ~continues, continues]
        cues = listing.cues.index_select(0, readers.step)
        cues = torch.cat([cues, torch.stack(facts, dim=-1).to(cues.dtype)], dim=-1)
        for_keys, for_cues = self.query(hidden).split([keys.shape[-1], cues.shape[-1]], dim=-1)
        scores = _by_recipe(for_keys * keys.shape[-1] ** -0.5, keys.mT, readers.place, readers.most).float()
        scores = scores + for_cues @ cues.mT
        # Slot 0 stays open for reading, so that a state need not look at any ingredient.
        weights = scores.masked_fill(_padding(slots)[recipe, None], NEVER).softmax(-1).to(keys.dtype)
        read = [_by_recipe(weights, keys, readers.place, readers.most), (weights @ cues)[..., :_CUES]]
        logits = scores.masked_fill((slots.words == EMPTY)[recipe, None], NEVER)
        return hidden + self.read(torch.cat(read, dim=-1)), logits


def _padding(slots: Slots) -> Tensor:
    return (slots.words == EMPTY) & (torch.arange(slots.words.shape[1], device=slots.words.device) > 0)


def _by_recipe(rows: Tensor, matrices: Tensor, place: Tensor, most: int) -> Tensor:
    """`[rows, ways, a]` times the `[a, b]` matrix of each row's recipe, without a copy of it for every row."""
    recipes, (_, ways, width) = len(matrices), rows.shape
    padded = rows.new_zeros(recipes * most, ways, width).index_copy(0, place, rows)
    return (padded.view(recipes, most * ways, width) @ matrices).view(recipes * most, ways, -1).index_select(0, place)


def _history_facts(used: Tensor, place: Tensor, batch: GepsanBatch, listed: Tensor) -> Tensor:
    """`[steps, slots, facts]` from how surely each earlier step used each word."""
    recipes, longest = len(listed), batch.visible.shape[-1]
    before = used.roll(1, 0) * batch.follows_features[:, None]
    last = used.new_zeros(recipes * longest, used.shape[1]).index_copy(0, place, before).view(recipes, longest, -1)
    last = last * listed[:, None]
    over_time = (last, functional.pad(last, (0, 0, 1, 0))[:, :-1], last.cummax(1).values)
    last, before_last, seen = (fact.flatten(0, 1).index_select(0, place) for fact in over_time)
    listed = listed[batch.recipe].to(seen.dtype)
    unseen = listed - seen
    waiting_ahead, size = unseen.cumsum(1) - unseen, listed.sum(1, keepdim=True).clamp(min=1)
    facts = [
        last,
        before_last,
        seen,
        seen.roll(1, 1) * listed,
        seen.roll(-1, 1),
        (-waiting_ahead).exp(),
        (-waiting_ahead / 4).exp(),
        (seen.cumsum(1) - seen.sum(1, keepdim=True)).exp(),
        listed.cumsum(1) / size,
        (unseen.sum(1, keepdim=True) / size).expand_as(seen),
        listed,
    ]
    return torch.stack(facts, dim=-1) * 2 - 1
