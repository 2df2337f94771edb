"""A pretrained language model, tuned to caption steps or to propose the next one."""

import hashlib
import random
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from raycipe_models.corpus import Corpus, by_frequency
from raycipe_models.errors import UserError
from raycipe_models.lm.config import (
    FINETUNING,
    PRESETS,
    CaptionerConfig,
    LanguageModelAssets,
    LanguageModelConfig,
    ProposerConfig,
)
from raycipe_models.lm.network import (
    IGNORED,
    BaseModelFiles,
    Example,
    Padded,
    by_length,
    choose_trained_weights,
    load_network,
    summed_loss,
)
from raycipe_models.lm.prompts import Features, Prompt, Prompter, Sentence
from raycipe_models.lm.search import Hypothesis, Rules, beam_search, draw
from raycipe_models.lm.writers import writers
from raycipe_models.records import Procedure, from_table
from raycipe_models.schedules import Clock
from raycipe_models.seeds import derive_seed
from raycipe_models.task import Batch, Decoding, Generated, Summary, Task
from raycipe_models.text.speech import stem, stems
from raycipe_models.text.tokens import tokenize

_TOKENIZER = "tokenizer.json"
_KNOWN_INGREDIENTS = 5000
_TOP_P = 0.9
_LEAST_DEVIATION = 1e-6


@dataclass
class Recipe:
    id: str
    prompts: list[Prompt]
    sentences: list[list[int]]
    """Each step's true tokens, with the one that ends them; none if it has no sentence."""
    features: list[list[int]]
    """Each step's negative token ids, which stand for its feature rows."""


@dataclass
class TextBatch(Batch):
    recipes: list[Recipe]
    features: list[Tensor]
    """Each stream's rows."""
    groups: list[Padded]
    scored_tokens: int


class TunedLanguageModel(Task[LanguageModelConfig, LanguageModelAssets, TextBatch]):
    assets_type = LanguageModelAssets
    presets = PRESETS
    finetuning = FINETUNING
    stream_modules = ("projections",)
    can_beam_search = True
    validation_loss_names = ("token_nll",)
    vocabulary_settings = ("base", "max_tokens")
    loss_settings = ("base", "max_tokens", "withheld")
    # Only trained weights are saved, so fine-tuning must not freeze any that the parent tuned.
    fixed_settings = ("base", "revision", "lora_rank", "frozen_layers", "frozen_embeddings")

    def __init__(self, config: LanguageModelConfig, assets: LanguageModelAssets, tokenizer: str | None = None) -> None:
        super().__init__(config, assets)
        base = BaseModelFiles(config.base, assets.revision)
        self.network = load_network(base, config.dropout)
        choose_trained_weights(self.network, config)
        if assets.frozen_sha256 not in (None, self._frozen_sha256()):
            raise UserError(f"the model in {config.base} is not the one that was tuned. Put that one back")
        table = self.network.get_input_embeddings().weight
        self.feature_scale = float(table.detach().std()) if config.streams else 1.0
        widths = [assets.streams[name].width for name in config.streams]
        self.projections = nn.ModuleList(nn.Linear(width, table.shape[1]) for width in widths)

        self.tokenizer_json = tokenizer or base.load("AutoTokenizer").backend_tokenizer.to_str()
        self.tokenizer = Tokenizer.from_str(self.tokenizer_json)
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        self.tokenizer.encode_special_tokens = True  # a user's "</s>" is text
        marked = self.tokenizer.encode("a")
        first = marked.special_tokens_mask.index(0)
        self.opening, self.closing = marked.ids[:first], marked.ids[first + len(self._tokens("a")) :]
        self.end = int(np.ravel(self.network.generation_config.eos_token_id)[0])
        self.separator = self._tokens("a.")[-1]
        self.is_causal = not self.network.config.is_encoder_decoder
        if self.is_causal:  # a step is a line, where the tokenizer knows lines
            line_ends = [token for token in self._tokens("\n") if self.tokenizer.decode([token]) == "\n"]
            self.end = self.separator = [self.end, *line_ends][-1]
            self.closing = []
        positions = getattr(self.network.config, "max_position_embeddings", None) or np.inf
        self.prompt_tokens = int(min(config.max_prompt_tokens, positions - config.max_tokens - 1))

    @classmethod
    def create(cls, config: LanguageModelConfig, corpus: Corpus) -> Self:
        base = BaseModelFiles.find(config.base, config.revision)
        assets = LanguageModelAssets(
            streams={name: corpus.stream(name) for name in config.streams},
            revision=base.revision,
            ingredients=by_frequency(corpus.counts.ingredients, min_count=2)[:_KNOWN_INGREDIENTS],
        )
        task = cls(config.model_copy(update={"base": base.name}), assets)
        assets.frozen_sha256 = task._frozen_sha256()
        return task

    def _frozen_sha256(self) -> str | None:
        """A folder has no revision to tell that it has changed."""
        if self.assets.revision:
            return None
        checksum = hashlib.sha256()
        for weight in self.network.parameters():
            if not weight.requires_grad:
                checksum.update(weight.contiguous().numpy().data)
        return checksum.hexdigest()

    def saved_weights(self) -> dict[str, Tensor]:
        return {name: weight.detach() for name, weight in self.named_parameters() if weight.requires_grad}

    def saved_files(self) -> dict[str, bytes]:
        return {_TOKENIZER: self.tokenizer_json.encode()}

    @classmethod
    def restore(cls, config: LanguageModelConfig, assets: LanguageModelAssets, files: Mapping[str, bytes]) -> Self:
        return cls(config, assets, files[_TOKENIZER].decode())

    @property
    def reads_features(self) -> bool:
        return bool(self.config.streams)

    @property
    def reads_words(self) -> bool:
        return True

    @property
    def reads_transcripts(self) -> bool:
        return self.config.speech_words > 0

    def known_ingredients(self) -> list[str]:
        return self.assets.ingredients

    @abstractmethod
    def prompts(self, prompter: Prompter) -> list[Prompt]: ...

    def collate(self, records: pa.Table, *, training: bool = False, seed: int = 0) -> TextBatch:
        procedures = from_table(records)
        rows, stand_ins = self._feature_rows(procedures)
        recipes = []
        for record, features in zip(procedures, stand_ins, strict=True):
            rng = random.Random(derive_seed(seed, record.id)) if training else None
            sentences = [self._sentence(step.sentence) for step in record.steps]
            recipes.append(Recipe(record.id, self.prompts(Prompter(record, self.config, rng)), sentences, features))
        examples = [example for recipe in recipes for example in self._examples(recipe)]
        groups = by_length(examples) if self.device.type == "cpu" or not examples else [examples]
        scored = sum(label != IGNORED for example in examples for label in example.labels)
        return TextBatch(recipes, rows, list(map(Padded.of, groups)), scored)

    def _tokens(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def _sentence(self, text: str | None) -> list[int]:
        words = (text or "").split()
        return [*self._tokens(" " + " ".join(words))[: self.config.max_tokens], self.end] if words else []

    def _feature_rows(self, records: Sequence[Procedure]) -> tuple[list[Tensor], list[list[list[int]]]]:
        stand_ins: list[list[list[int]]] = [[[] for _ in record.steps] for record in records]
        streams, count = [], 0
        for name in self.config.streams:
            info = self.assets.streams[name]
            rows: list[np.ndarray] = []
            for record, steps in zip(records, stand_ins, strict=True):
                for step, own in zip(record.steps, steps, strict=True):
                    if (given := step.streams.get(name)) is not None:
                        for part in np.array_split(given, min(len(given), self.config.feature_tokens)):
                            own.append(~(count + len(rows)))
                            rows.append(part.mean(0))
            standard = (np.reshape(rows, (-1, info.width)) - info.mean) / np.maximum(info.std, _LEAST_DEVIATION)
            streams.append(torch.tensor(standard, dtype=torch.float32))
            count += len(rows)
        return streams, stand_ins

    def _features(self, batch: TextBatch) -> Tensor | None:
        """The rows as vectors of the size of the model's own token embeddings."""
        if not batch.features:
            return None
        vectors = torch.cat([project(rows) for project, rows in zip(self.projections, batch.features, strict=True)])
        return nn.functional.layer_norm(vectors, vectors.shape[1:]) * self.feature_scale

    def _prompt_tokens(self, recipe: Recipe, step: int, sentences: Sequence[Sequence[int]]) -> list[int]:
        tokens = list(self.opening)
        for piece in recipe.prompts[step]:
            if isinstance(piece, str):
                tokens += self._tokens(piece)
            elif isinstance(piece, Features):
                tokens += recipe.features[piece.step]
            elif isinstance(piece, Sentence) and sentences[piece.step]:
                tokens += [*sentences[piece.step][:-1], self.separator]
        tokens += self.closing
        if (excess := len(tokens) - self.prompt_tokens) > 0:  # the ingredients come first, and the latest step last
            del tokens[self.prompt_tokens // 2 : self.prompt_tokens // 2 + excess]
        return tokens

    def _examples(self, recipe: Recipe) -> list[Example]:
        examples: list[Example] = []
        read: list[int] = []
        for step, target in enumerate(recipe.sentences):
            if not target:
                continue
            prompt = self._prompt_tokens(recipe, step, recipe.sentences)
            if not self.is_causal:
                examples.append(Example(prompt, target))
                continue
            earlier = examples.pop().labels if read and prompt[: len(read)] == read else []
            read = prompt + target
            examples.append(Example(read[:-1], [*earlier, *[IGNORED] * (len(prompt) - 1 - len(earlier)), *target]))
        return examples

    def summarize(self, batch: TextBatch) -> Summary:
        return Summary({"tokens": float(batch.scored_tokens)})

    def losses(self, batch: TextBatch, clock: Clock, context: Any = None) -> dict[str, Tensor]:
        return {"tokens": self._loss(batch)}

    def validation_losses(self, batch: TextBatch) -> dict[str, tuple[float, float]]:
        return {"token_nll": (float(self._loss(batch)), batch.scored_tokens)}

    def _loss(self, batch: TextBatch) -> Tensor:
        if not batch.groups:
            return next(weight for weight in self.parameters() if weight.requires_grad).sum() * 0
        features = self._features(batch)
        return torch.stack([summed_loss(self.network, group, features) for group in batch.groups]).sum()

    @property
    def _rules(self) -> Rules:
        return Rules(self.end, self.config.max_tokens, self.config.no_repeat)

    def _search(
        self, prompts: Sequence[list[int]], features: Tensor | None, decoding: Decoding
    ) -> list[list[Hypothesis]]:
        beam = decoding.beam if decoding.beam > 1 else self.config.beam
        found: dict[int, list[Hypothesis]] = {}
        for group, writer in writers(self.network, prompts, features, beam):
            found |= zip(group, beam_search(writer, self._rules, beam, self.config.token_bonus), strict=True)
        return [found[at] for at in range(len(prompts))]

    def _text(self, hypothesis: Hypothesis) -> str:
        return " ".join(tokenize(self.tokenizer.decode([token for token in hypothesis.tokens if token != self.end])))

    def _generated(self, best: Hypothesis, drawn: Sequence[Hypothesis] = ()) -> Generated:
        return Generated(self._text(best), list(map(self._text, drawn)), best.log_probability / len(best.tokens))


class LanguageModelCaptioner(TunedLanguageModel):
    name = "lm-captions"
    predicts = "caption"
    config_type = CaptionerConfig

    @cached_property
    def _foods(self) -> set[str]:
        return {stem(name) for name in self.assets.ingredients if " " not in name}

    def prompts(self, prompter: Prompter) -> list[Prompt]:
        return prompter.captions(self._foods)

    def generate(self, batch: TextBatch, decoding: Decoding) -> list[list[Generated]]:
        """A step of every video at a time, if each reads the captions that were written before it."""
        features = self._features(batch)
        written: list[list[Hypothesis]] = [[] for _ in batch.recipes]
        longest = max([1, *(len(recipe.prompts) for recipe in batch.recipes)])
        at_once = 1 if self.config.earlier_steps else longest
        for first in range(0, longest, at_once):
            due = [
                (recipe, own, step)
                for recipe, own in zip(batch.recipes, written, strict=True)
                for step in range(len(recipe.prompts))[first : first + at_once]
            ]
            prompts = [self._prompt_tokens(recipe, step, [each.tokens for each in own]) for recipe, own, step in due]
            for (recipe, own, step), found in zip(due, self._search(prompts, features, decoding), strict=True):
                own.append(self._choose(found, recipe.prompts[step], own))
        return [list(map(self._generated, own)) for own in written]

    def _choose(self, found: Sequence[Hypothesis], prompt: Prompt, earlier: Sequence[Hypothesis]) -> Hypothesis:
        """The search's bonus rewards any word, so alone it would pad a caption with invented and repeated ones."""
        config = self.config
        assert isinstance(config, CaptionerConfig)
        said = {triple for each in earlier for triple in self._triples(each)}
        read = {word for piece in prompt if isinstance(piece, str) for word in stems(piece)}

        def worth(each: Hypothesis) -> float:
            words = stems(self._text(each))
            guesses, repeats = len(words) - len(read.intersection(words)), len(self._triples(each) & said)
            return each.score - config.guess_penalty * guesses - config.repeat_penalty * repeats

        return max(found, key=worth)

    def _triples(self, hypothesis: Hypothesis) -> set[tuple[str, ...]]:
        words = self._text(hypothesis).split()
        return {tuple(words[at : at + 3]) for at in range(len(words) - 2)}


class LanguageModelProposer(TunedLanguageModel):
    name = "lm-next-step"
    predicts = "next_step"
    config_type = ProposerConfig
    can_sample = True

    def prompts(self, prompter: Prompter) -> list[Prompt]:
        return prompter.next_steps()

    def generate(self, batch: TextBatch, decoding: Decoding) -> list[list[Generated]]:
        features = self._features(batch)
        results = [[Generated("") for _ in recipe.prompts] for recipe in batch.recipes]
        due = [
            (recipe, own, step)
            for recipe, own in zip(batch.recipes, results, strict=True)
            for step in range(len(own))[-1 if decoding.last_only else 0 :]
        ]
        prompts = [self._prompt_tokens(recipe, step, recipe.sentences) for recipe, _, step in due]
        seeds = [
            [derive_seed(decoding.seed, recipe.id, step, k) for k in range(decoding.samples)] for recipe, _, step in due
        ]
        drawn = self._draw(prompts, features, seeds, decoding) if decoding.samples else {}
        for at, ((_, own, step), found) in enumerate(zip(due, self._search(prompts, features, decoding), strict=True)):
            own[step] = self._generated(found[0], drawn.get(at, ()))
        return results

    def _draw(
        self, prompts: Sequence[list[int]], features: Tensor | None, seeds: Sequence[list[int]], decoding: Decoding
    ) -> dict[int, list[Hypothesis]]:
        """For each prompt, a sentence from each of its seeds."""
        count = decoding.samples
        drawn: dict[int, list[Hypothesis]] = {}
        for group, writer in writers(self.network, prompts, features, count):
            writer.keep([row for row in range(len(group)) for _ in range(count)])
            own = [seed for at in group for seed in seeds[at]]
            found = draw(writer, self._rules, own, decoding.top_p or _TOP_P, decoding.temperature)
            drawn |= {at: found[row * count : (row + 1) * count] for row, at in enumerate(group)}
        return drawn
