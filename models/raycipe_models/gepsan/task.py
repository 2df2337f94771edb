"""GEPSAN (Abdelsalam et al., ICCV 2023): a conditional VAE over a recipe's next step."""

from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from raycipe_models.gepsan.config import FINETUNING, PRESETS, GepsanConfig
from raycipe_models.next_step.batch import GepsanBatch, collate
from raycipe_models.next_step.decoder import SentenceDecoder
from raycipe_models.next_step.encoders import ContextEncoder, IngredientEncoder, Projection, mlp
from raycipe_models.next_step.pointer import IngredientPointer, Listing
from raycipe_models.next_step.task import GepsanAssets, NextStepTask
from raycipe_models.schedules import Clock, OptimConfig, Schedule
from raycipe_models.seeds import derive_seed
from raycipe_models.task import Decoding, Generated, Summary


class Gepsan(NextStepTask[GepsanConfig, GepsanBatch]):
    name = "gepsan"
    config_type = GepsanConfig
    presets = PRESETS
    default_presets = ("copying", "small")
    finetuning = FINETUNING
    stream_modules = ("projection",)
    can_describe = True
    vocabulary_settings = ("min_word_count", "max_words", "max_target_tokens", "copy_ingredients")
    loss_settings = (
        "alpha",
        "beta",
        "gamma",
        "pred_weight",
        "beta_schedule",
        "copy_ingredients",
        "mention_weight",
        "sampled_softmax",
    )

    def __init__(self, config: GepsanConfig, assets: GepsanAssets) -> None:
        super().__init__(config, assets)
        width, hidden = config.width, [config.width] * (config.mlp_layers - 1)
        self.projection = Projection(assets.streams[config.streams[0]].width, width)
        self.ingredient_encoder = IngredientEncoder(max(1, len(self.ingredients)), width, config.norm_momentum)
        self.context = ContextEncoder(width, config.heads, config.feedforward, config.layers, config.dropout)
        self.posterior = mlp(2 * width, *hidden, 2 * config.latent)
        self.head = mlp(config.latent + width, *hidden, width)
        pointer = IngredientPointer(config) if config.copy_ingredients else None
        self.decoder = SentenceDecoder(len(self.words), config, pointer, config.decoder_dropout)

    @property
    def copies_ingredients(self) -> bool:
        return self.config.copy_ingredients

    @classmethod
    def schedules(cls, config: GepsanConfig) -> dict[str, tuple[float, Schedule]]:
        return {"beta": (config.beta, config.beta_schedule)}

    def collate(self, records: pa.Table, *, training: bool = False, seed: int = 0) -> GepsanBatch:
        (stream,) = self.config.streams
        if training and self.config.hide_ingredients:
            records = _without_some_lists(records, self.config.hide_ingredients, seed)
        return collate(
            records,
            self.words,
            self.ingredients,
            (stream, self.assets.streams[stream]),
            max_targets=self.config.max_target_tokens,
            targets_need_features=training,
            copies=self.config.copy_ingredients,
        )

    def summarize(self, batch: GepsanBatch) -> Summary:
        tokens, steps = len(batch.sentences.targets), len(batch.sentences.steps)
        denominators = {"pred": tokens, "rec": tokens, "aux": steps * self.config.width, "kl": steps, "mention": steps}
        return Summary({name: float(count) for name, count in denominators.items()}, batch.ingredient_ids)

    def latent_noise(self, like: Tensor) -> Tensor:
        return torch.randn_like(like)

    def _encode(self, batch: GepsanBatch, global_batch: Tensor | None = None) -> tuple[Tensor, Tensor, Listing | None]:
        """Each step's own vector, the context that predicts it, and what a copying decoder looks at."""
        steps = self.projection(batch.features)
        history = self.context(self.ingredient_encoder(batch.ingredients, global_batch), steps, batch)
        pointer = self.decoder.pointer
        if pointer is None or batch.slots is None:
            return steps, history, None
        listing = pointer.listing(self.decoder.embed(batch.slots.words), steps, batch)
        return steps, history + pointer.summary(listing), listing

    def _predict(self, latent: Tensor, context: Tensor) -> Tensor:
        return self.head(torch.cat([latent, context], dim=-1))

    def losses(self, batch: GepsanBatch, clock: Clock, context: Tensor | None = None) -> dict[str, Tensor]:
        steps, history, listing = self._encode(batch, context)
        steps, history = (part.index_select(0, batch.sentences.steps) for part in (steps, history))
        losses = {}
        if self.decoder.pointer and listing:
            losses["mention"] = self.decoder.pointer.mention_loss(listing, batch.sentences.steps)
        if len(steps) == 0:
            return dict.fromkeys(("pred", "rec", "aux", "kl", *losses), history.sum())
        exact = history.dtype
        mean, log_variance = self.posterior(torch.cat([history, steps], dim=-1)).to(exact).chunk(2, dim=-1)
        predicted = self._predict(mean + (log_variance / 2).exp() * self.latent_noise(mean), history)
        pred, rec = self.decoder.cross_entropies([predicted, steps], batch.sentences, listing)
        return {
            "pred": pred,
            "rec": rec,
            "aux": (predicted.to(exact) - steps.detach()).square().sum(),
            "kl": (mean.square() + log_variance.exp() - log_variance - 1).sum() / 2,
        } | losses

    def loss_weights(self, clock: Clock) -> dict[str, float]:
        config, beta = self.config, self.annealed(clock)["beta"]
        weights = {"pred": config.pred_weight, "rec": config.gamma, "aux": config.alpha, "kl": beta}
        return weights | ({"mention": config.mention_weight} if config.copy_ingredients else {})

    def validation_losses(self, batch: GepsanBatch) -> dict[str, tuple[float, float]]:
        """Cross-entropy from z = 0. The training losses use the posterior, which has seen the answer."""
        _, history, listing = self._encode(batch)
        history = history[batch.sentences.steps]
        if len(history) == 0:
            return {}
        predicted = self._predict(history.new_zeros(len(history), self.config.latent), history)
        (loss,) = self.decoder.cross_entropies([predicted], batch.sentences, listing)
        return {"prior_nll": (float(loss), len(batch.sentences.targets))}

    def generate(self, batch: GepsanBatch, decoding: Decoding) -> list[list[Generated]]:
        steps, history, listing = self._encode(batch)
        rows = self._rows_of(batch, decoding)
        if decoding.observed:
            return self._write(steps[rows, None], batch, decoding, listing)
        latents = np.zeros((len(rows), 1 + decoding.samples, self.config.latent), np.float32)
        if decoding.samples:
            for step, generator in zip(latents, self._generators(batch, decoding), strict=True):
                generator.standard_normal(dtype=np.float32, out=step[1:])
        contexts = history[rows, None].expand(-1, 1 + decoding.samples, -1)
        return self._write(self._predict(torch.from_numpy(latents).to(history), contexts), batch, decoding, listing)

    def make_optimizer(self, optim: OptimConfig) -> torch.optim.Optimizer:
        others = [weight for name, weight in self.named_parameters() if not name.startswith("projection.")]
        slowed: dict[str, Any] = {
            "params": list(self.projection.parameters()),
            "lr_scale": self.config.projection_lr_scale,
        }
        return torch.optim.AdamW([{"params": others}, slowed], optim.lr, weight_decay=optim.weight_decay, fused=True)


def _without_some_lists(records: pa.Table, share: float, seed: int) -> pa.Table:
    rows = zip(records["id"].to_pylist(), records["ingredients"].to_pylist(), strict=True)
    lists: list[list[str]] = [[] if derive_seed("hide", seed, id_) < share * 2**63 else names for id_, names in rows]
    field = records.schema.field("ingredients")
    return records.set_column(records.column_names.index(field.name), field, pa.array(lists, field.type))
