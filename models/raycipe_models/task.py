"""The one interface between a model and the platform."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar

import pyarrow as pa
import torch
from pydantic import BaseModel
from torch import Tensor, nn

from raycipe_models.corpus import Corpus, StreamInfo
from raycipe_models.schedules import Clock, OptimConfig, Schedule
from raycipe_models.settings import Settings


class ModelConfig(Settings):
    streams: tuple[str, ...]
    """The feature streams that the model reads."""


class Assets(BaseModel):
    """What a model takes from its training data besides weights. Saved as JSON; subclasses add vocabularies."""

    streams: dict[str, StreamInfo]


@dataclass
class Batch:
    """Subclasses add tensors."""

    def to(self, device: torch.device) -> Self:
        return self._map(lambda tensor: tensor.to(device, non_blocking=True))

    def pin_memory(self) -> Self:
        """So that the copy to a GPU does not stall the host."""
        return self._map(Tensor.pin_memory)

    def _map(self, change: Callable[[Tensor], Tensor]) -> Self:
        def changed(value: Any) -> Any:
            if isinstance(value, list) and value and isinstance(value[0], Tensor | Batch):
                return [changed(item) for item in value]
            if isinstance(value, Batch):
                return value._map(change)
            return change(value) if isinstance(value, Tensor) else value

        return dataclasses.replace(self, **{name: changed(value) for name, value in vars(self).items()})


@dataclass(frozen=True)
class Summary:
    """What the other parts of a global batch must know about this part, before any of them runs."""

    denominators: dict[str, float]
    """A loss is its sum over all parts divided by the sum of these. A loss not named here is a plain sum."""
    shared: Any = None


@dataclass(frozen=True)
class Decoding:
    samples: int = 0
    """Candidates to draw besides the single prediction, for tasks with `can_sample`."""
    beam: int = 1
    seed: int = 0
    allow_unknown: bool = True
    """Whether a task whose paper lets it write its unknown-word token may do so."""
    top_p: float | None = None
    """Draw the candidates' words from this nucleus. None: as the task's paper does."""
    temperature: float = 1.0
    """Of those draws."""
    observed: bool = False
    """Say what each step shows instead of predicting it, for tasks with `can_describe`."""
    last_only: bool = False
    """A task may leave all but each record's last step empty, and so spare the work."""
    bfloat16: bool = False
    """Faster where the hardware has it, but rounding then decides between words that all but tie."""
    approximate: bool = False
    """A task may take shortcuts that change a few words."""


@dataclass(frozen=True)
class Generated:
    """One step's output, as tokens joined by spaces."""

    sentence: str
    samples: list[str] = field(default_factory=list)
    log_probability: float | None = field(default=None, compare=False)
    """The mean over the sentence's tokens, its end included, from a task that can tell."""
    span: tuple[float, float] | None = None
    """The start and end of a step that the task found itself."""
    confidence: float | None = field(default=None, compare=False)
    """In that span, from 0 to 1."""


ROLES = {"next_step": "proposes next steps", "caption": "writes captions", "steps": "finds steps"}


ConfigT = TypeVar("ConfigT", bound=ModelConfig)
AssetsT = TypeVar("AssetsT", bound=Assets)
BatchT = TypeVar("BatchT", bound=Batch)


class Task(nn.Module, ABC, Generic[ConfigT, AssetsT, BatchT]):
    """A model with all that is needed to train and run it.

    An update goes `collate`, `summarize`, `begin_update`, `losses`. The global batch is cut into parts, one
    for each worker and accumulation step, and the gradients of the parts must add up to that of the whole.
    A part is never empty. `losses` may run under bfloat16 autocast and draws its noise from torch's generator.
    """

    name: ClassVar[str]
    config_type: ClassVar[type[ModelConfig]]
    assets_type: ClassVar[type[Assets]]
    presets: ClassVar[Mapping[str, Mapping[str, Any]]]
    """`paper`, `small`, `tiny` and, if `small` does not suit the sample, `demo`: partial run configs."""
    default_presets: ClassVar[tuple[str, ...]] = ("small",)
    """The preset of a new run, then any that were before it: a run that began with one of those keeps it."""
    finetuning: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """For each preset, what fine-tuning changes in it."""
    stream_modules: ClassVar[tuple[str, ...]] = ()
    """The submodules whose shapes follow the streams. Fine-tuning starts one afresh if it no longer fits."""
    predicts: ClassVar[Literal["next_step", "caption", "steps"]]
    """With `steps`, `generate` gives the steps that it finds in a record's cues, however many the record has."""
    can_sample: ClassVar[bool] = False
    can_beam_search: ClassVar[bool] = False
    can_describe: ClassVar[bool] = False
    """Whether a next-step model can also caption the steps that it has seen."""
    validation_loss_names: ClassVar[tuple[str, ...]] = ()
    """The keys of `validation_losses`."""
    loss_settings: ClassVar[tuple[str, ...]] = ()
    """Config keys that change what the training losses measure, so that losses cannot compare runs."""
    vocabulary_settings: ClassVar[tuple[str, ...]] = ()
    """Config keys that change which tokens are scored, so that likelihoods cannot compare runs."""
    fixed_settings: ClassVar[tuple[str, ...]] = (
        "min_word_count",
        "max_words",
        "min_ingredient_count",
        "max_ingredients",
    )
    """Config keys that only `create` reads, to build the vocabularies, so that fine-tuning cannot change them."""

    def __init__(self, config: ConfigT, assets: AssetsT) -> None:
        super().__init__()
        self.config = config
        self.assets = assets

    @classmethod
    @abstractmethod
    def create(cls, config: ConfigT, corpus: Corpus) -> Self:
        """A new, untrained model with vocabularies built from `corpus`."""

    def saved_weights(self) -> dict[str, Tensor]:
        """What checkpoints and versions hold of the `state_dict`. `restore` must bring back the rest."""
        return self.state_dict()

    def saved_files(self) -> dict[str, bytes]:
        """Further files to keep, such as a tokenizer. A name has only letters, digits, `_`, `-` and `.`."""
        return {}

    @classmethod
    def restore(cls, config: ConfigT, assets: AssetsT, files: Mapping[str, bytes]) -> Self:
        """A saved model from its `saved_files`, ready to be given its `saved_weights`."""
        return cls(config, assets)

    @classmethod
    def schedules(cls, config: ConfigT) -> dict[str, tuple[float, Schedule]]:
        """Each annealed value's final value and schedule."""
        return {}

    def annealed(self, clock: Clock) -> dict[str, float]:
        return {name: how.value(final, clock) for name, (final, how) in self.schedules(self.config).items()}

    @abstractmethod
    def collate(self, records: pa.Table, *, training: bool = False, seed: int = 0) -> BatchT:
        """Records to CPU tensors. Any randomness depends only on `seed` and a record's id."""

    def summarize(self, batch: BatchT) -> Summary:
        return Summary({})

    def begin_update(self, shared: Sequence[Any]) -> Any:
        """Called once an update on every worker, with every part's `Summary.shared`. `losses` gets the result."""
        return None

    @abstractmethod
    def losses(self, batch: BatchT, clock: Clock, context: Any = None) -> dict[str, Tensor]:
        """Named, unweighted float32 sums over this part."""

    def loss_weights(self, clock: Clock) -> dict[str, float]:
        """The weight of each loss; 1 for those not named."""
        return {}

    def validation_losses(self, batch: BatchT) -> dict[str, tuple[float, float]]:
        """`(sum, count)` of measures that are fair between checkpoints. Lower is better; names end in `_nll`."""
        return {}

    @abstractmethod
    def generate(self, batch: BatchT, decoding: Decoding) -> list[list[Generated]]:
        """Output for every step of every record, whatever else is in the batch. Needs `eval()`."""

    def as_known(self, tokens: Sequence[str]) -> list[str]:
        """A reference sentence as this model's vocabulary would write it."""
        return list(tokens)

    def unknown_ingredients(self, names: Sequence[str]) -> list[str]:
        """Those that the model would ignore."""
        return []

    def known_ingredients(self) -> list[str]:
        """The most frequent first; none if the model keeps no list."""
        return []

    @property
    def reads_ingredients(self) -> bool:
        """False if a list would only mislead it."""
        return True

    @property
    def copies_ingredients(self) -> bool:
        """Whether it can write an ingredient from the list that it does not know."""
        return False

    @classmethod
    def scored_tokens(cls, assets: AssetsT) -> Any:
        """What its likelihoods are over, as JSON. Those of two models compare only if this is the same."""
        return getattr(assets, "words", None)

    def unknown_words(self, tokens: Sequence[str]) -> list[str]:
        """Those that its vocabulary lacks."""
        return [token for token, known in zip(tokens, self.as_known(tokens), strict=True) if known != token]

    @property
    def reads_features(self) -> bool:
        """False for a model that reads the sentences themselves, and so cannot be shown anything else."""
        return True

    @property
    def reads_words(self) -> bool:
        """Whether a next-step model reads the earlier steps' sentences themselves."""
        return not self.reads_features

    @property
    def reads_transcripts(self) -> bool:
        """Whether it reads the words that are said, with no `speech` stream. A video is then transcribed for it."""
        return False

    @property
    def reads_pictures(self) -> bool:
        """Whether it looks at the `picture` stream, where there is one."""
        return False

    def make_optimizer(self, optim: OptimConfig) -> torch.optim.Optimizer:
        """The loop sets each group's `lr` before every update, times the group's `lr_scale` if it has one."""
        return torch.optim.AdamW(self.parameters(), lr=optim.lr, weight_decay=optim.weight_decay, fused=True)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device


AnyTask = Task[Any, Any, Any]


def generate(task: AnyTask, batch: Batch, decoding: Decoding) -> list[list[Generated]]:
    """`task.generate` without gradients, at the precision that `decoding` asks for."""
    # In inference mode, autocast would convert every weight again for each word.
    without_gradients = torch.no_grad() if decoding.bfloat16 else torch.inference_mode()
    with without_gradients, torch.autocast(task.device.type, torch.bfloat16, enabled=decoding.bfloat16):
        return task.generate(batch, decoding)
