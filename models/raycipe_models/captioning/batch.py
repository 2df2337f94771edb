"""What a captioner reads, made from Arrow records. Steps are packed video by video, and tokens step by step."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from raycipe_models.captioning.layout import Layout
from raycipe_models.captioning.words import (
    BOS,
    CLS,
    EOS,
    PAD,
    SEP,
    SPECIALS,
    UNK,
    VID,
    mentioned_actions,
    mentioned_materials,
)
from raycipe_models.corpus import StreamInfo
from raycipe_models.errors import UserError
from raycipe_models.records import stream_names, stream_rows, unnest
from raycipe_models.seeds import derive_seed
from raycipe_models.task import Batch
from raycipe_models.text.tokens import tokenize
from raycipe_models.text.vocabulary import Vocabulary

_MOST_GROUPS = 4
_LEAST_GROUP_ITEMS = 512

# Names that the slow tokeniser would cut only at spaces, so that `str.split` can stand in for it.
_PLAIN_NAME = re.compile(r"(?!.*(cannot|gimme|gonna|gotta|lemme|wanna))[a-z ]*")


@dataclass
class LengthGroups(Batch):
    """The rows of a layout in groups of like length, so that attention meets little padding."""

    layouts: list[Layout]
    items: Tensor
    """The items, group after group."""
    restore: Tensor
    """Each row's place among the groups' rows."""

    @classmethod
    def of(cls, layout: Layout) -> Self:
        lengths, rows = layout.mask.sum(1).sort(stable=True)
        groups = lengths.tensor_split(max(1, min(_MOST_GROUPS, layout.size // _LEAST_GROUP_ITEMS)))
        restore = rows.argsort()
        items = layout.spread(restore).argsort(stable=True)
        return cls([Layout.of_lengths(group) for group in groups], items, restore)


@dataclass
class Clips(Batch):
    """For every step: [CLS], the rows of each stream, [SEP]."""

    layout: Layout
    features: list[Tensor]
    """`[rows, width]` a stream. The first also holds a zero row for every [CLS] and [SEP]."""
    order: Tensor
    """Each item's row in all the features end to end."""
    kinds: Tensor
    """CLS, SEP, or VID plus the stream's number."""
    positions: Tensor
    groups: LengthGroups | None = None

    def thinned(self) -> "Clips":
        """With every second row of each stream, each at its own position."""
        kept = (self.kinds < VID) | (self.positions % 2 == 1)
        sizes = [len(rows) for rows in self.features]
        used = kept.new_zeros(sum(sizes)).index_fill_(0, self.order[kept], True)
        layout = Layout.of_lengths(self.layout.row[kept].bincount().cpu())
        return Clips(
            layout=layout,
            groups=LengthGroups.of(layout),
            features=[rows[own] for rows, own in zip(self.features, used.split(sizes), strict=True)],
            order=(used.cumsum(0) - 1)[self.order[kept]],
            kinds=self.kinds[kept],
            positions=self.positions[kept],
        ).to(kept.device)


@dataclass
class Sentences(Batch):
    layout: Layout
    inputs: Tensor
    targets: Tensor
    """In the video's extended vocabulary. PAD where the input is [EOS]."""


@dataclass
class Materials(Batch):
    layout: Layout
    """Videos by materials."""
    words: Layout
    """Materials by words."""
    word_ids: Tensor
    copy_ids: Tensor
    """`[videos, words]`: every word of the ingredient list, in the video's extended vocabulary."""
    copy_sources: Tensor
    """The material that each of those words belongs to."""
    copy_shares: Tensor
    """One over that material's number of words; zero on padding."""
    extra_counts: Tensor
    extra_words: list[list[str]]
    """Each video's ingredient words that the vocabulary lacks."""
    orders: list[list[int]]
    """For each material, its position in the record's own list."""


@dataclass
class Labels(Batch):
    materials: Tensor
    """`[steps, materials]`"""
    actions: Tensor
    """`[steps, verbs]`"""


@dataclass
class Speech(Batch):
    heard: Tensor
    """`[steps, vocabulary]`: the words of each transcript."""
    mentions: Tensor | None
    """`[steps, materials, features]`"""


@dataclass
class CaptionBatch(Batch):
    steps: Layout
    """Videos by steps."""
    clips: Clips
    sentences: Sentences
    materials: Materials | None
    speech: Speech | None
    labels: Labels | None


def _starts(lengths: np.ndarray) -> np.ndarray:
    return np.cumsum(lengths) - lengths


def _segments(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    segment = np.repeat(np.arange(len(lengths)), lengths)
    return segment, np.arange(len(segment)) - _starts(lengths)[segment]


class Steps:
    """The steps of some records that a batch holds: all, or the first `limit` of each."""

    def __init__(self, records: pa.Table, limit: int | None) -> None:
        self.records = records
        _, counts = unnest(records["sentence"])
        self.counts = counts if limit is None else np.minimum(counts, limit)
        self.video, position = _segments(self.counts)
        self.kept = _starts(counts)[self.video] + position

    def column(self, name: str) -> pa.Array:
        return unnest(self.records[name])[0].take(self.kept)


def collate_clips(
    steps: Steps, widths: dict[str, int], max_frames: int, statistics: Mapping[str, StreamInfo] | None = None
) -> Clips:
    count = len(steps.kept)
    markers = np.arange(count)
    features, owners, kinds, positions = [], [markers], [np.full(count, CLS)], [np.zeros(count, np.int64)]
    longest = np.zeros(count, np.int64)
    for number, (name, width) in enumerate(widths.items()):
        rows, sizes = _checked_rows(steps.records, name, width)
        starts, sizes = _starts(sizes)[steps.kept], sizes[steps.kept]
        lengths = np.minimum(sizes, max_frames)
        step, position = _segments(lengths)
        picked = starts[step] + position * (sizes[step] - 1) // np.maximum(lengths[step] - 1, 1)
        blanks = 2 * count if number == 0 else 0
        block = np.zeros((blanks + len(picked), width), np.float32)
        rows.take(picked, axis=0, out=block[blanks:], mode="clip")  # the default mode copies twice
        if statistics:
            block[blanks:] -= np.array(statistics[name].mean, np.float32)
            block[blanks:] /= np.array(statistics[name].std, np.float32)
        features.append(torch.from_numpy(block))
        owners.append(step)
        kinds.append(np.full(len(step), VID + number))
        positions.append(position + 1)
        longest = np.maximum(longest, lengths)
    owner = np.concatenate([*owners, markers])
    order = np.argsort(owner, kind="stable")
    source = np.concatenate([markers, np.arange(2 * count, len(owner)), count + markers])
    layout = Layout.of_lengths(np.bincount(owner, minlength=count))
    return Clips(
        layout=layout,
        groups=LengthGroups.of(layout),
        features=features,
        order=torch.from_numpy(source[order]),
        kinds=torch.from_numpy(np.concatenate([*kinds, np.full(count, SEP)])[order]),
        positions=torch.from_numpy(np.concatenate([*positions, longest + 1])[order]),
    )


def _checked_rows(records: pa.Table, stream: str, width: int) -> tuple[np.ndarray, np.ndarray]:
    if stream not in stream_names(records):
        raise UserError(f"the model reads the stream {stream!r}, which these records lack; prepare them with it")
    rows, sizes = stream_rows(records, stream)
    if rows.shape[1] != width:
        raise UserError(
            f"the model was built for {stream!r} features of width {width}, but these have {rows.shape[1]}; "
            "use features from the same encoder"
        )
    return rows, sizes


def ingredient_orders(records: pa.Table, shuffle: bool, seed: int) -> list[list[int]]:
    _, counts = unnest(records["ingredients"])
    if not shuffle:
        return [list(range(count)) for count in counts]
    return [
        np.random.default_rng(derive_seed("ingredients", seed, name)).permutation(count).tolist()
        for name, count in zip(records["id"].to_pylist(), counts, strict=True)
    ]


def _name_words(name: str) -> list[str]:
    return name.split() if _PLAIN_NAME.fullmatch(name) else tokenize(name)


def collate_materials(names: Sequence[Sequence[str]], orders: list[list[int]], vocabulary: Vocabulary) -> Materials:
    ids: list[int] = []
    lengths: list[int] = []
    extra_words, totals = [], []
    for ingredients in names:
        extra: dict[str, int] = {}
        before = len(ids)
        for name in ingredients:
            words = _name_words(name.lower()) or [SPECIALS[UNK]]
            lengths.append(len(words))
            for word in words:
                known = vocabulary.ids.get(word)
                ids.append(extra.setdefault(word, len(vocabulary) + len(extra)) if known is None else known)
        extra_words.append(list(extra))
        totals.append(len(ids) - before)
    layout = Layout.of_lengths([len(ingredients) for ingredients in names])
    by_material, by_video = Layout.of_lengths(lengths), Layout.of_lengths(totals)
    extended = torch.tensor(ids, dtype=torch.int64)
    return Materials(
        layout=layout,
        words=by_material,
        word_ids=extended.masked_fill(extended >= len(vocabulary), UNK),
        copy_ids=by_video.pad(extended),
        copy_sources=by_video.pad(by_material.spread(layout.column)),
        copy_shares=by_video.pad(by_material.spread(1 / by_material.mask.sum(1))),
        extra_counts=torch.tensor([len(extra) for extra in extra_words], dtype=torch.int64),
        extra_words=extra_words,
        orders=orders,
    )


def collate_sentences(
    steps: Steps, vocabulary: Vocabulary, materials: Materials | None, max_words: int, *, feed_end: bool
) -> Sentences:
    """`feed_end` makes [EOS] an input too, for models that read a finished sentence back."""
    tokens, lengths = unnest(pc.list_slice(steps.column("tokens"), 0, max_words))
    tokens = pc.utf8_lower(tokens)
    ids = vocabulary.encode(tokens, UNK)
    step, position = _segments(lengths)
    extended = ids.copy()
    if materials is not None:
        unknown = np.flatnonzero(ids == UNK)
        for index, word in zip(unknown, tokens.take(unknown).to_pylist(), strict=True):
            extra = materials.extra_words[steps.video[step[index]]]
            if word in extra:
                extended[index] = len(vocabulary) + extra.index(word)
    sizes = lengths + 1 + feed_end
    starts = _starts(sizes)
    inputs, targets = np.full(sizes.sum(), EOS), np.full(sizes.sum(), PAD)
    inputs[starts] = BOS
    inputs[starts[step] + position + 1] = ids
    targets[starts[step] + position] = extended
    targets[starts + lengths] = EOS
    return Sentences(Layout.of_lengths(sizes), torch.from_numpy(inputs), torch.from_numpy(targets))


def collate_labels(steps: Steps, materials: Materials, verbs: Vocabulary) -> Labels:
    ingredients = steps.records["ingredients"].to_pylist()
    places = [np.argsort(order) for order in materials.orders]
    known = frozenset(verbs.words)
    used = np.zeros((len(steps.kept), materials.layout.mask.shape[1]), bool)
    done = np.zeros((len(steps.kept), len(verbs)), bool)
    columns: list[Any] = [steps.column(name).to_pylist() for name in ("sentence", "materials", "actions")]
    for step, (video, sentence, positions, actions) in enumerate(zip(steps.video, *columns, strict=True)):
        if positions is None:
            positions = mentioned_materials(sentence, ingredients[video])
        if actions is None:
            actions = mentioned_actions(sentence, known)
        used[step, places[video][positions]] = True
        done[step, [verbs.ids[verb] for verb in map(str.lower, actions) if verb in verbs]] = True
    return Labels(torch.from_numpy(used), torch.from_numpy(done))
