"""What a captioner reads. Steps are packed video by video, and tokens step by step."""

from dataclasses import dataclass
from typing import Self

from torch import Tensor

from raycipe_models.svpc.layout import Layout
from raycipe_models.task import Batch

_MOST_GROUPS = 4
_LEAST_GROUP_ITEMS = 512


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
