"""The four baselines. Each reads a step's clip and sentence as one sequence, step after step."""

from typing import Any, ClassVar

import pyarrow as pa
import torch
from torch import Tensor, nn

from raycipe_models.baselines.mart import MartStack
from raycipe_models.baselines.stack import Span, Stack, TurnBatch, in_turns
from raycipe_models.baselines.transformer_xl import XlStack
from raycipe_models.captioning.blocks import Norm, WordEmbedding, initialize
from raycipe_models.captioning.config import CaptionAssets, CaptionerConfig
from raycipe_models.captioning.encoders import FeatureProjection
from raycipe_models.captioning.layout import Layout, take
from raycipe_models.captioning.output import Distribution, Lexicon, sentence_loss
from raycipe_models.captioning.search import fed_back, search
from raycipe_models.captioning.task import SENTENCE_LOSS_SETTINGS, Captioner
from raycipe_models.captioning.words import BOS, CLS, PAD, VID
from raycipe_models.layers import Dropout, position_table
from raycipe_models.schedules import Clock

# Rows of the type table. One for each further stream comes next, and the last is the ingredients'.
_TEXT, _FIRST_STREAM = range(2)


class Baseline(Captioner[CaptionerConfig, TurnBatch]):
    config_type = CaptionerConfig
    loss_settings = SENTENCE_LOSS_SETTINGS
    stack_type: ClassVar[type[MartStack | XlStack]]
    absolute_positions: ClassVar[bool]
    reads_ingredients: ClassVar[bool] = False

    def __init__(self, config: CaptionerConfig, assets: CaptionAssets) -> None:
        super().__init__(config, assets, reads_ingredients=self.reads_ingredients)
        self.text_start = config.max_frames + 2
        self.embedding = WordEmbedding(len(self.vocabulary), config)
        self.features = FeatureProjection(list(self.stream_widths.values()), config)
        self.types = nn.Embedding(_FIRST_STREAM + len(config.streams) + self.reads_ingredients, config.width)
        self.norm = Norm(config.width)
        self.dropout = Dropout(config.dropout)
        self.stack: Stack[Any, Any] = self.stack_type(config)
        initialize(self)

    def collate(self, records: pa.Table, *, training: bool = False, seed: int = 0) -> TurnBatch:
        return in_turns(self._collate(records, training, seed, feed_end=True))

    def losses(self, batch: TurnBatch, clock: Clock, context: Any = None) -> dict[str, Tensor]:
        words, smoothing = self.teacher_forced(batch), self.config.label_smoothing
        return {"caption": sentence_loss(words, batch.sentences.targets, smoothing, skip_last=False)}

    def teacher_forced(self, batch: TurnBatch) -> Distribution:
        contexts, lexicon = self._contexts(batch)
        sentences, order = batch.sentences, batch.text_order
        positions = self.text_start + sentences.layout.column[order]
        inputs = self._embed_text(sentences.inputs[order], positions)
        texts = _spans(inputs, positions, [turn.text for turn in batch.turns])
        outputs, memory = [], None
        for turn, context, text in zip(batch.turns, contexts, texts, strict=True):
            opened = self.stack.open(context, take(memory, turn.continued))
            output, _, traces = self.stack.read(text, opened.cache)
            memory = self.stack.close(opened, text, traces)
            outputs.append(output)
        states = torch.cat(outputs).index_select(0, batch.text_restore)
        return self.head(states, sentences.layout, lexicon)

    def write(self, batch: TurnBatch, beam: int) -> tuple[Tensor, Tensor]:
        contexts, lexicon = self._contexts(batch)
        max_tokens = self.config.max_words + 1
        written = batch.steps.row.new_full((batch.steps.size, max_tokens), PAD)
        log_probabilities = written.new_zeros(len(written), dtype=torch.float64)
        memory = None
        for turn, context in zip(batch.turns, contexts, strict=True):
            opened = self.stack.open(context, take(memory, turn.continued))
            ids, means = search(self._advance, opened.cache, self.head, take(lexicon, turn.steps), beam, max_tokens)
            written[turn.steps], log_probabilities[turn.steps] = ids, means
            sentence = torch.cat([torch.full_like(ids[:, :1], BOS), fed_back(ids, self.head)], 1)
            layout = Layout.of_mask(sentence != PAD)
            text = self._text(layout.pack(sentence), layout, 0)
            memory = self.stack.close(opened, text, self.stack.read(text, opened.cache)[2])
        return written, log_probabilities

    def _advance(self, ids: Tensor, layout: Layout, cache: Any, offset: int) -> tuple[Tensor, Any]:
        return self.stack.read(self._text(ids, layout, offset), cache)[:2]

    def _text(self, ids: Tensor, layout: Layout, offset: int) -> Span:
        positions = self.text_start + offset + layout.column
        return Span(self._embed_text(ids, positions), layout, positions)

    def _embed_text(self, ids: Tensor, positions: Tensor) -> Tensor:
        x = self.embedding(ids)
        # Text has a zero feature, whose projection differs between tokens only by dropout.
        blank = x.new_zeros(len(x) if self.training else 1, next(iter(self.stream_widths.values())))
        x = self._placed(x + self.features[0](blank) + self.types.weight[_TEXT], positions)
        return self.dropout(self.norm(x))

    def _placed(self, x: Tensor, positions: Tensor) -> Tensor:
        if not self.absolute_positions:
            return x
        return x + position_table(self.text_start + self.config.max_words + 2, x.shape[1], x.device)[positions]

    def _contexts(self, batch: TurnBatch) -> tuple[list[Span], Lexicon]:
        """Each turn's ingredients and clips."""
        clips = batch.clips
        summary, cues = self._listen(batch)
        types = self.types(_FIRST_STREAM + (clips.kinds - VID).clamp(min=0))
        x = self._placed(self.embedding(clips.kinds.clamp(max=VID)) + self.features(clips) + types, clips.positions)
        if summary is not None:
            x = x + clips.layout.spread(summary) * (clips.kinds == CLS)[:, None]
        keys = None
        if self.materials is not None and batch.materials is not None:
            raw = self.materials.encode(batch.materials)
            x = torch.cat([x, batch.materials.layout.pack(raw) + self.types.weight[-1]])
            keys = batch.steps.spread(raw) if cues is None else batch.steps.spread(raw) + cues
        x = self.dropout(self.norm(x).index_select(0, batch.context_order))
        spans = _spans(x, batch.context_positions, [turn.context for turn in batch.turns])
        return spans, self.head.lexicon(batch, keys)


def _spans(x: Tensor, positions: Tensor, layouts: list[Layout]) -> list[Span]:
    sizes = [layout.size for layout in layouts]
    return [Span(*parts) for parts in zip(x.split(sizes), layouts, positions.split(sizes), strict=True)]


class Mart(Baseline):
    name = "mart"
    stack_type = MartStack
    absolute_positions = True


class MartWithIngredients(Mart):
    """A reconstruction: the SVPC paper names this model, but its code does not have it."""

    name = "mart-i"
    reads_ingredients = True


class TransformerXl(Baseline):
    name = "transformer-xl"
    stack_type = XlStack
    absolute_positions = False


class TransformerXlWithIngredients(TransformerXl):
    """A reconstruction: the SVPC paper names this model, but its code does not have it."""

    name = "transformer-xl-i"
    reads_ingredients = True
