"""GEPSAN (Abdelsalam et al., ICCV 2023): a conditional VAE over a recipe's next step."""

from collections.abc import Sequence
from itertools import islice
from typing import Any, Self

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from raycipe_models.corpus import Corpus, by_frequency
from raycipe_models.gepsan.batch import SPECIAL_WORDS, UNKNOWN, GepsanBatch, collate, multi_hot
from raycipe_models.gepsan.config import PRESETS, GepsanConfig
from raycipe_models.gepsan.decoder import SentenceDecoder
from raycipe_models.gepsan.encoders import ContextEncoder, IngredientEncoder, Projection, mlp
from raycipe_models.schedules import Clock, OptimConfig, Schedule
from raycipe_models.seeds import derive_seed
from raycipe_models.task import Assets, Decoding, Generated, Summary, Task
from raycipe_models.text.vocabulary import Vocabulary


class GepsanAssets(Assets):
    words: list[str]
    ingredients: list[str]


class Gepsan(Task[GepsanConfig, GepsanAssets, GepsanBatch]):
    name = "gepsan"
    config_type = GepsanConfig
    assets_type = GepsanAssets
    presets = PRESETS
    predicts = "next_step"
    can_sample = True
    validation_loss_names = ("prior_nll",)
    vocabulary_settings = ("min_word_count", "max_words", "max_target_tokens")
    loss_settings = ("alpha", "beta", "gamma", "pred_weight", "beta_schedule")

    def __init__(self, config: GepsanConfig, assets: GepsanAssets) -> None:
        super().__init__(config, assets)
        self.words = Vocabulary(assets.words)
        self.ingredients = Vocabulary(assets.ingredients)
        width, hidden = config.width, [config.width] * (config.mlp_layers - 1)
        self.projection = Projection(assets.streams[config.streams[0]].width, width)
        self.ingredient_encoder = IngredientEncoder(max(1, len(self.ingredients)), width, config.norm_momentum)
        self.context = ContextEncoder(width, config.heads, config.feedforward, config.layers, config.dropout)
        self.posterior = mlp(2 * width, *hidden, 2 * config.latent)
        self.head = mlp(config.latent + width, *hidden, width)
        self.decoder = SentenceDecoder(len(self.words), config)

    @classmethod
    def create(cls, config: GepsanConfig, corpus: Corpus) -> Self:
        words = by_frequency(corpus.counts.words, config.min_word_count)[: config.max_words]
        ingredients = by_frequency(corpus.counts.ingredients, config.min_ingredient_count)
        assets = GepsanAssets(
            streams={name: corpus.stream(name) for name in config.streams},
            words=[*SPECIAL_WORDS, *words],
            ingredients=ingredients[: config.max_ingredients],
        )
        return cls(config, assets)

    @classmethod
    def schedules(cls, config: GepsanConfig) -> dict[str, tuple[float, Schedule]]:
        return {"beta": (config.beta, config.beta_schedule)}

    def collate(self, records: pa.Table, *, training: bool = False, seed: int = 0) -> GepsanBatch:
        (stream,) = self.config.streams
        return collate(
            records,
            self.words,
            self.ingredients,
            (stream, self.assets.streams[stream]),
            max_targets=self.config.max_target_tokens,
            targets_need_features=training,
        )

    def summarize(self, batch: GepsanBatch) -> Summary:
        tokens, steps = len(batch.sentences.targets), len(batch.sentences.steps)
        denominators = {"pred": tokens, "rec": tokens, "aux": steps * self.config.width, "kl": steps}
        return Summary({name: float(count) for name, count in denominators.items()}, batch.ingredient_ids)

    def begin_update(self, shared: Sequence[list[list[int]]]) -> Tensor | None:
        recipes = [ids for part in shared for ids in part]
        if len(recipes) == 1:  # one recipe has no variance
            return None
        linear = self.ingredient_encoder.linear
        global_batch = multi_hot(recipes, linear.in_features).to(linear.weight)
        self.ingredient_encoder.track(global_batch)
        return global_batch

    def latent_noise(self, like: Tensor) -> Tensor:
        return torch.randn_like(like)

    def _encode(self, batch: GepsanBatch, global_batch: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Each step's own vector, and the context that predicts it."""
        steps = self.projection(batch.features)
        return steps, self.context(self.ingredient_encoder(batch.ingredients, global_batch), steps, batch)

    def _predict(self, latent: Tensor, context: Tensor) -> Tensor:
        return self.head(torch.cat([latent, context], dim=-1))

    def losses(self, batch: GepsanBatch, clock: Clock, context: Tensor | None = None) -> dict[str, Tensor]:
        steps, history = (part.index_select(0, batch.sentences.steps) for part in self._encode(batch, context))
        if len(steps) == 0:
            return dict.fromkeys(("pred", "rec", "aux", "kl"), history.sum())
        exact = history.dtype
        mean, log_variance = self.posterior(torch.cat([history, steps], dim=-1)).to(exact).chunk(2, dim=-1)
        predicted = self._predict(mean + (log_variance / 2).exp() * self.latent_noise(mean), history)
        pred, rec = self.decoder.cross_entropies([predicted, steps], batch.sentences)
        return {
            "pred": pred,
            "rec": rec,
            "aux": (predicted.to(exact) - steps.detach()).square().sum(),
            "kl": (mean.square() + log_variance.exp() - log_variance - 1).sum() / 2,
        }

    def loss_weights(self, clock: Clock) -> dict[str, float]:
        config, beta = self.config, self.annealed(clock)["beta"]
        return {"pred": config.pred_weight, "rec": config.gamma, "aux": config.alpha, "kl": beta}

    def validation_losses(self, batch: GepsanBatch) -> dict[str, tuple[float, float]]:
        """Cross-entropy from z = 0. The training losses use the posterior, which has seen the answer."""
        history = self._encode(batch)[1][batch.sentences.steps]
        if len(history) == 0:
            return {}
        predicted = self._predict(history.new_zeros(len(history), self.config.latent), history)
        (loss,) = self.decoder.cross_entropies([predicted], batch.sentences)
        return {"prior_nll": (float(loss), len(batch.sentences.targets))}

    def generate(self, batch: GepsanBatch, decoding: Decoding) -> list[list[Generated]]:
        history = self._encode(batch)[1]
        latents = torch.from_numpy(self._prior_draws(batch, decoding)).to(history)
        ways = 1 + decoding.samples
        predicted = self._predict(latents, history[:, None].expand(-1, ways, -1)).flatten(0, 1)
        written = self.decoder.greedy(predicted, self.config.max_generated_words, decoding.allow_unknown)
        texts = [" ".join(self.words.decode(ids)) for ids in written]
        steps = (Generated(texts[row], texts[row + 1 : row + ways]) for row in range(0, len(texts), ways))
        return [list(islice(steps, count)) for count in batch.step_counts]

    def _prior_draws(self, batch: GepsanBatch, decoding: Decoding) -> np.ndarray:
        """`[steps, 1 + samples, latent]`: zero, then draws seeded by the step, so that batching changes none."""
        draws = np.zeros((sum(batch.step_counts), 1 + decoding.samples, self.config.latent), np.float32)
        if decoding.samples:
            steps = ((id_, n) for id_, count in zip(batch.ids, batch.step_counts, strict=True) for n in range(count))
            for row, step in zip(draws, steps, strict=True):
                generator = np.random.default_rng(derive_seed(decoding.seed, *step))
                generator.standard_normal(dtype=np.float32, out=row[1:])
        return draws

    def make_optimizer(self, optim: OptimConfig) -> torch.optim.Optimizer:
        others = [weight for name, weight in self.named_parameters() if not name.startswith("projection.")]
        slowed: dict[str, Any] = {
            "params": list(self.projection.parameters()),
            "lr_scale": self.config.projection_lr_scale,
        }
        return torch.optim.AdamW([{"params": others}, slowed], optim.lr, weight_decay=optim.weight_decay, fused=True)

    def as_known(self, tokens: Sequence[str]) -> list[str]:
        return [token if token in self.words else SPECIAL_WORDS[UNKNOWN] for token in tokens]

    def unknown_ingredients(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if name not in self.ingredients]
