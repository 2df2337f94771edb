"""SVPC in its four variants."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from torch.nn import functional

from raycipe_models.captioning.batch import CaptionBatch
from raycipe_models.captioning.blocks import full_precision, initialize, precise
from raycipe_models.captioning.config import CaptionAssets
from raycipe_models.captioning.encoders import ClipEncoder, StepEncoder
from raycipe_models.captioning.output import Distribution, Lexicon, action_loss, material_loss, sentence_loss
from raycipe_models.captioning.search import search
from raycipe_models.captioning.task import SENTENCE_LOSS_SETTINGS, Captioner
from raycipe_models.captioning.words import action_verbs, fill_tables
from raycipe_models.corpus import Corpus
from raycipe_models.errors import UserError
from raycipe_models.layers import Linear
from raycipe_models.schedules import Clock, Schedule
from raycipe_models.svpc.config import SvpcConfig
from raycipe_models.svpc.decoder import Decoder, LayerCache
from raycipe_models.svpc.simulator import Resimulator, Simulation, Simulator


@dataclass(frozen=True)
class MaterialStates:
    """What the simulator made of one video. Ingredients are in the record's own order."""

    id: str
    ingredients: list[str]
    verbs: list[str]
    raw: np.ndarray
    """`[ingredients, width]`, before the first step."""
    states: np.ndarray
    """`[steps, ingredients, width]`, after each step."""
    selection: np.ndarray
    """`[steps, ingredients]`: the probability that the step uses the ingredient."""
    actions: np.ndarray
    """`[steps, verbs]`: the probability that the step performs the action."""


@dataclass
class Encoded:
    caches: list[LayerCache]
    lexicon: Lexicon
    raw: Tensor | None
    simulation: Simulation | None


class Svpc(Captioner[SvpcConfig, CaptionBatch]):
    name = "svpc"
    config_type = SvpcConfig
    loss_settings = (
        *("variant", "lambda", "lambda_schedule", "temperature", "temperature_schedule"),
        *SENTENCE_LOSS_SETTINGS,
    )

    def __init__(self, config: SvpcConfig, assets: CaptionAssets) -> None:
        super().__init__(config, assets, reads_ingredients=config.variant != "v")
        self.clips = ClipEncoder(list(self.stream_widths.values()), config)
        self.steps = StepEncoder(config)
        self.decoder = Decoder(len(self.vocabulary), config)
        self.simulator = Simulator(len(self.verbs), config) if config.simulates else None
        if config.simulates:
            self.material_slot = Linear(config.width, config.width)
            self.action_slot = Linear(config.word_width, config.width)
        self.resimulator = Resimulator(len(self.verbs), config) if config.variant == "vivt" else None
        initialize(self)

    @classmethod
    def create(cls, config: SvpcConfig, corpus: Corpus) -> Self:
        task = super().create(config, corpus)
        if task.assets.verbs:
            fill_tables([m.actions for m in task.modules() if isinstance(m, Simulator)], task.assets.verbs, corpus)
        return task

    @classmethod
    def choose_verbs(cls, config: SvpcConfig, corpus: Corpus) -> list[str]:
        return action_verbs(corpus) if config.simulates else []

    @classmethod
    def schedules(cls, config: SvpcConfig) -> dict[str, tuple[float, Schedule]]:
        if config.variant != "vivt":
            return {}
        return {
            "lambda": (config.lambda_, config.lambda_schedule),
            "temperature": (config.temperature, config.temperature_schedule),
        }

    def collate(self, records: pa.Table, *, training: bool = False, seed: int = 0) -> CaptionBatch:
        return self._collate(records, training, seed, feed_end=self.resimulator is not None)

    def losses(self, batch: CaptionBatch, clock: Clock, context: Any = None) -> dict[str, Tensor]:
        encoded = self._encode(batch)
        words = self._read(batch, encoded)
        smoothing = self.config.label_smoothing
        losses = {"caption": sentence_loss(words, batch.sentences.targets, smoothing, skip_last=True)}
        if encoded.simulation is None or batch.labels is None or batch.materials is None:
            return losses
        mask = batch.materials.layout.mask
        simulations = {"": encoded.simulation}
        if self.resimulator is not None:
            sentences = self._sample(batch, words, self.annealed(clock)["temperature"])
            simulations["resimulated_"] = self.resimulator(sentences, batch.steps, encoded.raw, mask)
        real = batch.steps.spread(mask)
        for prefix, simulation in simulations.items():
            losses[prefix + "materials"] = material_loss(simulation.selection_logits, batch.labels.materials, real)
            losses[prefix + "actions"] = action_loss(simulation.action_probabilities, batch.labels.actions)
        return losses

    def loss_weights(self, clock: Clock) -> dict[str, float]:
        if self.resimulator is None:
            return {}
        return dict.fromkeys(("resimulated_materials", "resimulated_actions"), self.annealed(clock)["lambda"])

    def gumbel_noise(self, like: Tensor) -> Tensor:
        return torch.rand_like(like).clamp_(min=torch.finfo(like.dtype).tiny).log_().neg_().log_().neg_()

    def teacher_forced(self, batch: CaptionBatch) -> Distribution:
        return self._read(batch, self._encode(batch))

    def write(self, batch: CaptionBatch, beam: int) -> tuple[Tensor, Tensor]:
        encoded = self._encode(batch)
        return search(self.decoder, encoded.caches, self.head, encoded.lexicon, beam, self.config.max_words + 1)

    @torch.no_grad()
    def material_states(self, records: pa.Table) -> list[MaterialStates]:
        """Each video's ingredient states, raw and after every step, without dropout."""
        if self.simulator is None:
            raise UserError(
                f"variant {self.config.variant} has no simulator and so no material states; use viv or vivt"
            )
        batch = self.collate(records).to(self.device)
        was_training = self.training
        try:
            encoded = self.eval()._encode(batch)
        finally:
            self.train(was_training)
        simulation = encoded.simulation
        assert simulation is not None and encoded.raw is not None and batch.materials is not None
        per_step = (
            simulation.states(batch.steps),
            simulation.selection_logits.sigmoid(),
            simulation.action_probabilities,
        )
        states, selection, actions = (t.cpu().split(batch.steps.mask.sum(1).tolist()) for t in per_step)
        raw = encoded.raw.cpu()
        results = []
        for video, record in enumerate(records.select(["id", "ingredients"]).to_pylist()):
            own = np.argsort(batch.materials.orders[video])
            results.append(
                MaterialStates(
                    id=record["id"],
                    ingredients=record["ingredients"] or [],
                    verbs=list(self.verbs.words),
                    raw=raw[video].numpy()[own],
                    states=states[video].numpy()[:, own],
                    selection=selection[video].numpy()[:, own],
                    actions=actions[video].numpy(),
                )
            )
        return results

    def _encode(self, batch: CaptionBatch) -> Encoded:
        steps = batch.steps
        summary, cues = self._listen(batch)
        clips = self.clips(batch.clips)
        x = self.steps(clips if summary is None else clips + summary, steps)
        always = torch.ones_like(steps.row, dtype=torch.bool)
        slots, visible = [x], [always]
        raw = keys = simulation = None
        if self.materials is not None and batch.materials is not None:
            layout = batch.materials.layout
            raw = self.materials.encode(batch.materials)
            visible.append(steps.spread(layout.mask.any(1)))
            if self.simulator is None:
                slots.append(steps.spread(layout.mean(layout.pack(raw))))
                keys = steps.spread(raw)
            else:
                simulation = self.simulator(x, steps, raw, layout.mask, cues)
                slots.append(precise(self.material_slot(simulation.material).relu()))
                slots.append(precise(self.action_slot(simulation.action).relu()))
                visible.append(always)
                keys = simulation.states(steps)
            keys = keys if cues is None else keys + cues
        caches = self.decoder.start(torch.stack(slots, 1), torch.stack(visible, 1))
        return Encoded(caches, self.head.lexicon(batch, keys), raw, simulation)

    def _read(self, batch: CaptionBatch, encoded: Encoded) -> Distribution:
        states, _ = self.decoder(batch.sentences.inputs, batch.sentences.layout, encoded.caches)
        return self.head(states, batch.sentences.layout, encoded.lexicon)

    def _sample(self, batch: CaptionBatch, words: Distribution, temperature: float) -> Tensor:
        """Each sentence as the mean vector of words drawn by the straight-through Gumbel softmax."""
        with full_precision(words.logs):
            layout, table = batch.sentences.layout, self.decoder.embedding.table.weight
            noisy = (words.logs + self.gumbel_noise(words.logs)).masked_fill_(words.absent, -torch.inf)
            drawn = noisy.detach().max(1).indices
            vectors = functional.embedding(drawn.clamp(max=len(table) - 1), table) * (drawn < len(table))[:, None]
            # The second term is zero, and carries the soft sample's gradient.
            soft = layout.mean(noisy.mul_(1 / temperature).softmax(1))[:, : len(table)]
            return layout.mean(vectors) + (soft - soft.detach()) @ table.detach()
