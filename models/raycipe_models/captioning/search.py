"""Beam search over many sentences at once. A beam of one is greedy decoding."""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor

from raycipe_models.captioning.layout import Layout, take
from raycipe_models.captioning.output import Distribution, Lexicon, OutputHead
from raycipe_models.captioning.words import BOS, EOS, PAD, SPECIALS, UNK

Cache = TypeVar("Cache")


def fed_back(ids: Tensor, head: OutputHead) -> Tensor:
    """A copied word that the vocabulary lacks is read as [UNK]."""
    return ids.masked_fill(ids >= head.words.out_features, UNK)


def _writable(words: Distribution, known: int) -> Tensor:
    """Log-probabilities, with -inf for the words that may not be chosen."""
    logs = words.logs.masked_fill(words.absent, -torch.inf)
    logs[:, :EOS].fill_(-torch.inf)
    logs[:, EOS + 1 : len(SPECIALS)].fill_(-torch.inf)
    # Two unknown words of one ingredient tie exactly and have the same future, so rounding, and with it the
    # batch, would decide between them. Only the first stays.
    extra = logs[:, known:]
    extra.masked_fill_((extra[:, :, None] == extra[:, None]).tril(-1).any(2), -torch.inf)
    return logs


def search(
    advance: Callable[[Tensor, Layout, Cache, int], tuple[Tensor, Cache]],
    cache: Cache,
    head: OutputHead,
    lexicon: Lexicon,
    beam: int,
    max_tokens: int,
) -> tuple[Tensor, Tensor]:
    """`[sentences, max_tokens]` ids, [EOS] included and PAD after it, and each sentence's mean log-probability.

    `advance(ids, layout, cache, offset)` reads one more token a row. A finished hypothesis keeps its place in
    the beam until better ones push it out, but is no longer computed. Hypotheses are ranked by their total
    log-probability, and the last beam by its mean per token, which does not favour short sentences.
    """
    count, device = len(lexicon.sizes), lexicon.sizes.device
    first_slots = torch.arange(count, device=device) * beam
    tokens = torch.full((count * beam, max_tokens), PAD, device=device)
    scores = torch.full((count * beam,), -torch.inf, dtype=torch.float64, device=device)
    scores[first_slots] = 0
    live, ids = first_slots, torch.full_like(first_slots, BOS)
    choices = min(beam, lexicon.largest)
    for offset in range(max_tokens):
        layout = Layout.full(len(live), 1, device)
        states, cache = advance(ids, layout, cache, offset)
        logs = _writable(head(states, layout, lexicon), head.words.out_features)
        logs[:, EOS] -= head.end_penalty
        gains, best = logs.topk(choices)

        offers = scores.new_full((len(scores), choices), -torch.inf)
        offers[:, 0] = scores
        offers[live] = scores[live, None] + gains
        offered = torch.full_like(offers, PAD, dtype=torch.int64).index_copy_(0, live, best)
        scores, picked = offers.view(count, -1).topk(beam)
        scores, picked = scores.flatten(), (picked + first_slots[:, None] * choices).flatten()
        parents, chosen = picked // choices, offered.flatten()[picked]
        tokens = tokens[parents]
        tokens[:, offset] = chosen

        survivors = ((chosen != PAD) & (chosen != EOS) & ~scores.isneginf()).nonzero()[:, 0]
        if not len(survivors):
            break
        if beam > 1 or len(survivors) < len(live):
            rows = torch.searchsorted(live, parents[survivors])
            cache, lexicon = take(cache, rows), take(lexicon, rows)
        live, ids = survivors, fed_back(chosen[survivors], head)
    means = scores / (tokens != PAD).sum(1)
    winners = first_slots + means.view(count, beam).argmax(1)
    return tokens[winners], means[winners]
