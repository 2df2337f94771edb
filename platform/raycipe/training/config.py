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
    every_minutes: float | None = Field(default=5, gt=0)
    keep_best: int = Field(default=3, ge=1)


class ClusterConfig(Settings):
    workers: int = Field(default=1, ge=0)
    min_workers: int | None = Field(default=None, ge=1)
    gpus_per_worker: float | None = Field(default=None, ge=0, le=1)
    cpus_per_worker: float = Field(default=1, gt=0)
    threads: int | None = Field(default=None, ge=1)
    max_failures: int = Field(default=3, ge=0)
    wait_minutes: float | None = Field(default=WAIT_MINUTES, gt=0)
    grow_after_minutes: float = Field(default=2, gt=0)

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min_workers and self.workers and self.min_workers > self.workers:
            raise ValueError(f"min_workers is {self.min_workers}, but workers, the most to use, is {self.workers}")
        return self


class DataConfig(Settings):
    source: str | None = None
    limit: int | None = Field(default=None, ge=1)
    subset: int | None = Field(default=None, ge=1)
    encoder: str | None = None
    verbs: str | None = None
    word_vectors: str | None = None


class TrainConfig(Settings):
    batch_size: int = Field(ge=1)
    epochs: int = Field(ge=1)
    max_steps: int | None = Field(default=None, ge=1)
    accumulate: int = Field(default=1, ge=1, le=4096)
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    feature_noise: float = Field(default=0.0, ge=0)
    even_batches: bool = True
    log_every: int = Field(default=10, ge=1)


class ValidationConfig(Settings):
    metric: str
    every_steps: int | None = Field(default=None, ge=1)
    limit: int = Field(default=10_000, ge=1)
    seed: int = 0
    patience: int | None = Field(default=None, ge=1)
    generate: bool = True
    samples: int | None = Field(default=None, ge=1, le=MAX_SAMPLES)
    beam: int = Field(default=1, ge=1, le=MAX_BEAM)
    batch_size: int = Field(default=64, ge=1)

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
    """Build one with `RunConfig.load`; docs/training.md describes every key."""

    task: str
    preset: str
    name: str | None = None
    register_as: str | None = Field(default=None, alias="register")
    parent: str | None = None
    """The model that fine-tuning starts from."""
    seed: int = Field(default=0, ge=0)
    mlflow: str | None = None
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
