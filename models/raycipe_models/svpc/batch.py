"""What a captioner reads. Steps are packed video by video, and tokens step by step."""

from dataclasses import dataclass

from torch import Tensor

from raycipe_models.svpc.layout import Layout, Nested
from raycipe_models.task import Batch


@dataclass
class Clips(Nested):
    """For every step: [CLS], the rows of each stream, [SEP]."""

    layout: Layout
    features: list[Tensor]
    """`[rows, width]` a stream. The first also holds a zero row for every [CLS] and [SEP]."""
    order: Tensor
    """Each item's row in all the features end to end."""
    kinds: Tensor
    """CLS, SEP, or VID plus the stream's number."""
    positions: Tensor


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
class CaptionBatch(Nested):
    steps: Layout
    """Videos by steps."""
    clips: Clips
    sentences: Sentences
    materials: Materials | None
    speech: Speech | None
    labels: Labels | None
