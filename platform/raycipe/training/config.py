"""One typed description of a run: preset, then YAML, then flags."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self, SupportsIndex
from urllib.parse import urlsplit

from pydantic import Field, SerializeAsAny, field_validator, model_validator

from raycipe.errors import UserError
from raycipe.evaluation.metric_names import text_metrics
from raycipe.storage.configs import WAIT_MINUTES, merge, read_yaml, validated
from raycipe.storage.store import checked_name
from raycipe_models.catalog import TaskFile, task_files, task_type, use_task
from raycipe_models.schedules import OptimConfig
from raycipe_models.settings import MAX_BEAM, MAX_SAMPLES, Settings
from raycipe_models.task import AnyTask, Decoding, ModelConfig

ORACLE_SAMPLES = 5


class CheckpointConfig(Settings):
    every_steps: int | None = Field(default=None, ge=1)
    """Save a checkpoint after this many updates. Each validation saves one too."""
    every_minutes: float | None = Field(default=5, gt=0)
    """Save a checkpoint after this many minutes."""
    keep_best: int = Field(default=3, ge=1)
    """How many of the best checkpoints to keep, besides the last one."""


class ClusterConfig(Settings):
    workers: int = Field(default=1, ge=0)
    """The number of Ray Train workers. With 0, the job trains in its own process, without Ray."""
    min_workers: int | None = Field(default=None, ge=1)
    """Start or continue with as few workers as this. `workers` is then the maximum."""
    gpus_per_worker: float | None = Field(default=None, ge=0, le=1)
    """From 0 to 1. If unset, it is 1 where the cluster has or can get GPUs. On one machine with more workers than GPUs,
    the workers share them."""
    cpus_per_worker: float = Field(default=1, gt=0)
    """The CPUs reserved for a worker and the task that reads its data."""
    threads: int | None = Field(default=None, ge=1)
    """PyTorch threads per worker. If unset, it is a share of the machine's cores, or `cpus_per_worker` on an existing
    cluster."""
    max_failures: int = Field(default=3, ge=0)
    """The most restarts in a row without a new checkpoint. User errors and divergence are never retried."""
    wait_minutes: float | None = Field(default=WAIT_MINUTES, gt=0)
    """The longest wait for workers. `null` waits without limit."""
    grow_after_minutes: float = Field(default=2, gt=0)
    """A run that is short of workers trains this long and then asks for more. When they arrive, it saves and
    restarts."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min_workers and self.workers and self.min_workers > self.workers:
            raise ValueError(f"min_workers is {self.min_workers}, but workers, the most to use, is {self.workers}")
        return self


class DataConfig(Settings):
    source: str | None = None
    """A dataset or raw files. If unset, it is the synthetic sample. In YAML, `data: X` is enough."""
    limit: int | None = Field(default=None, ge=1)
    """Use the first N records of raw files. On a prepared dataset it means the same as `subset`."""
    subset: int | None = Field(default=None, ge=1)
    """Train on a fixed random N of the training records. Vocabularies still come from all of them."""
    encoder: str | None = None
    """The sentence encoder for raw files."""
    verbs: str | None = None
    """A verb list, for SVPC's actions and GEPSAN's verb recall. If unset, it is the data's own list, or else the words
    that open steps."""
    word_vectors: str | None = None
    """A GloVe text file for SVPC. If unset, the sentence encoder gives the word vectors."""


class TrainConfig(Settings):
    batch_size: int = Field(ge=1)
    """Records in the global batch, over all workers. It need not divide evenly among them."""
    epochs: int = Field(ge=1)
    """Passes over the training records."""
    max_steps: int | None = Field(default=None, ge=1)
    """Pause after this many updates, validate and register. Schedules keep their full length."""
    accumulate: int = Field(default=1, ge=1, le=4096)
    """Cut each worker's share of a batch into this many parts to save memory. The gradients stay the same."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """`auto` means `bfloat16` where the hardware has it, and otherwise `float32`. Forcing `bfloat16` on another CPU is
    slower. Weights, losses and validation are always float32."""
    feature_noise: float = Field(default=0.0, ge=0)
    """Gaussian noise added to the training features, in units of each dimension's standard deviation."""
    even_batches: bool = True
    """When a run starts on several workers, mix short and long records evenly into every batch, so that no worker waits
    long for another. A resumed run keeps its order."""
    log_every: int = Field(default=10, ge=1)
    """Updates between log lines. Divergence and the checkpoint timer are checked at the same times."""


class ValidationConfig(Settings):
    metric: str
    """Chooses the best checkpoint. It is any evaluation metric, or the model's `_nll`."""
    every_steps: int | None = Field(default=None, ge=1)
    """Updates between validations. If unset, the run validates after each epoch."""
    limit: int = Field(default=10_000, ge=1)
    """Validate on at most this many records."""
    seed: int = 0
    """Chooses those records. It is separate from the run's seed, so that runs can be compared."""
    patience: int | None = Field(default=None, ge=1)
    """Stop after this many validations in a row without improvement."""
    generate: bool = True
    """Also write and score sentences when the metric is an `_nll`. The workers share this work, so for METEOR each
    starts its own Java."""
    samples: int | None = Field(default=None, ge=1, le=MAX_SAMPLES)
    """Candidates per step for best-of-k scores. If unset, an `oracle_` metric uses 5."""
    beam: int = Field(default=1, ge=1, le=MAX_BEAM)
    """The beam width. `evaluate` and `infer` use it too."""
    batch_size: int = Field(default=64, ge=1)
    """Records validated at a time."""

    @property
    def generates(self) -> bool:
        return self.generate or not self.metric.endswith("_nll")

    @property
    def decoding(self) -> Decoding:
        samples = self.samples or ORACLE_SAMPLES * self.metric.startswith("oracle_")
        return Decoding(samples=samples, beam=self.beam, seed=self.seed)


@dataclass(frozen=True)
class _Asked:
    """The values that were laid over a default preset; None where the preset was named."""

    values: dict[str, Any] | None = field(default=None, compare=False)


class RunConfig(Settings):
    """Build one with `RunConfig.load`; docs/settings.md is generated from these docstrings."""

    task: str
    """The kind of model: a built-in task, an installed one, or `FILE.py:Class`."""
    preset: str
    """The named settings that the config file and the flags are applied to."""
    name: str | None = None
    """The run's name. Using a name again resumes that run. If unset, a new name is made up."""
    register_as: str | None = Field(default=None, alias="register")
    """The model's name in the registry. If unset, it is the task's name, with `-demo` added on synthetic data."""
    parent: str | None = None
    """The model that fine-tuning starts from."""
    seed: int = Field(default=0, ge=0)
    """Seeds the weights, the data order and the noise."""
    mlflow: str | None = None
    """An MLflow tracking URI to log to."""
    data: DataConfig = DataConfig()
    model: SerializeAsAny[ModelConfig]
    optim: OptimConfig = OptimConfig()
    train: TrainConfig
    validation: ValidationConfig
    checkpoint: CheckpointConfig = CheckpointConfig()
    cluster: ClusterConfig = ClusterConfig()
    _asked: _Asked = _Asked()

    @classmethod
    def load(cls, file: str | None = None, overrides: Mapping[str, Any] | None = None, *, task: str = "gepsan") -> Self:
        """The preset's values, then the YAML file's, then `overrides`, whose keys may be dotted."""
        return cls.from_layers({"task": task}, read_yaml(file) if file else {}, overrides or {})

    @classmethod
    def from_layers(cls, *layers: Mapping[str, Any]) -> Self:
        given = merge({"task": "gepsan"}, *map(_spelled_out, layers))
        given["task"] = use_task(str(given["task"]))
        kind = task_type(given["task"])
        presets = kind.presets
        on_sample = not (isinstance(given.get("data"), dict) and given["data"].get("source"))
        preset = str(given.get("preset") or ("demo" if on_sample and "demo" in presets else kind.default_presets[0]))
        if preset not in presets:
            raise UserError(f"unknown preset {preset!r}; choose from: {', '.join(presets)}")
        config = validated(cls, merge(presets[preset], given, {"preset": preset}))
        if not given.get("preset") and preset in kind.default_presets:
            config._asked = _Asked(given)
        return config

    def override(self, overrides: Mapping[str, Any]) -> Self:
        config = validated(type(self), merge(self.model_dump(mode="json"), _spelled_out(overrides)))
        if self._asked.values:
            config._asked = _Asked(merge(self._asked.values, _spelled_out(overrides)))
        return config

    def with_earlier_defaults(self) -> list[Self]:
        """What the same command meant while another preset was the default, so that work begun then can go on."""
        if not (asked := self._asked.values):
            return []
        return [self.from_layers(asked, {"preset": preset}) for preset in self.task_type.default_presets[1:]]

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        """A task from a file travels to the workers with its config, whose class they could not import."""
        file = task_files().get(self.task)
        return (_with_task, (file, self.model_dump(mode="json"))) if file else super().__reduce_ex__(protocol)

    def on_prepared(self, dataset: str) -> Self:
        """With the dataset that its source became, on which a limit would mean a subset."""
        return self.override({"data.source": dataset, "data.limit": None, "data.encoder": None})

    @property
    def task_type(self) -> type[AnyTask]:
        return task_type(self.task)

    @field_validator("model", mode="before")
    @classmethod
    def _task_settings(cls, values: Any, info: Any) -> Any:
        if not isinstance(values, Mapping) or "task" not in info.data:
            return values
        if isinstance(values.get("streams"), str):
            values = {**values, "streams": values["streams"].split(",")}
        return validated(task_type(info.data["task"]).config_type, values, "model.")

    @field_validator("mlflow")
    @classmethod
    def _no_password(cls, uri: str | None) -> str | None:
        if uri and urlsplit(uri).password:  # not a ValueError, whose message would repeat the value
            raise UserError(
                "the mlflow URI holds a password, which would be stored with the run. "
                "Set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or your database's own variable, instead"
            )
        return uri

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name, kind in (self.name, "run"), (self.register_as, "model"):
            if name is not None:
                checked_name(name, kind)
        task, validation = self.task_type, self.validation
        metrics = [*task.validation_loss_names, *text_metrics(task)]
        if validation.metric not in metrics:
            raise ValueError(
                f"validation.metric: {validation.metric!r} cannot choose a checkpoint of {self.task} (training "
                f"losses never can: they are not comparable over a run). Choose from: {', '.join(metrics)}"
            )
        if validation.samples and not task.can_sample:
            raise ValueError(f"validation.samples: {self.task} writes one sentence a step")
        if validation.beam > 1 and not task.can_beam_search:
            raise ValueError(f"validation.beam: {self.task} has no beam search")
        return self

    @classmethod
    def stored(cls, values: Mapping[str, Any]) -> Self:
        """From any release's record. Later settings get their defaults; its MLflow URI may be one now refused."""
        return validated(cls, {**values, "mlflow": None})

    def fixed_settings(self) -> dict[str, Any]:
        """What must not change when a run resumes."""
        values = self.model_dump(mode="json")
        schedules = [schedule for _, schedule in self.task_type.schedules(self.model).values()]
        units = [self.optim.warmup_unit, *(unit for s in schedules for unit in (s.start_unit, s.length_unit))]
        length_matters = self.optim.decay != "none" or "run" in units
        kept = {
            "data": ["subset", "verbs", "word_vectors"],
            "train": ["batch_size", *["epochs"] * length_matters, *["feature_noise"] * bool(self.train.feature_noise)],
            "validation": ["metric", "limit", "seed", "samples", "beam"],
        }
        whole = {key: values[key] for key in ("task", "seed", "optim", *["parent"] * bool(self.parent))}
        whole["model"] = self.model.identity()
        return whole | {section: {key: values[section][key] for key in keys} for section, keys in kept.items()}


def _with_task(file: TaskFile, values: dict[str, Any]) -> RunConfig:
    file.use()
    return validated(RunConfig, values)


def _spelled_out(values: Mapping[str, Any]) -> dict[str, Any]:
    """`data: X` is short for `data.source: X`."""
    return {
        ("data.source" if key == "data" and isinstance(value, str) else key): value for key, value in values.items()
    }
