"""A sweep as one YAML file."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from raycipe.errors import UserError
from raycipe.storage.configs import flatten, merge, read_yaml, validated
from raycipe.storage.store import checked_name
from raycipe.sweeps.records import LOSS_PREFIX, Params, is_maximized
from raycipe.sweeps.space import Dimension
from raycipe.training.config import RunConfig
from raycipe_models.settings import Settings

DEFAULT_TRIALS = 8
_SHARED_BY_TRIALS = (
    *("task", "preset", "name", "register", "mlflow", "cluster", "validation", "checkpoint"),
    *("data.source", "data.limit", "data.encoder", "train.max_steps"),
)
_DEFAULT_SWEEP = {
    "base": {"model.beta_schedule": {"start": 0, "length": 0.2, "length_unit": "run"}},
    "space": {
        "model.alpha": {"log": [1, 30]},
        "model.beta": {"log": [0.01, 0.5]},
        "model.gamma": {"uniform": [0, 2]},
        "model.beta_schedule.shape": {"choice": ["linear", "cosine", "cyclical"]},
        "model.beta_schedule.length": {"uniform": [0.05, 0.2]},
    },
    "metric": "oracle_cider",
}


class AshaConfig(Settings):
    enabled: bool = True
    """Stop weak trials early."""
    grace: float = Field(default=0.2, ge=0.001, lt=1)
    """The share of its steps that every trial runs before it may be stopped."""
    reduction_factor: int = Field(default=3, ge=2)
    """At each comparison one trial in this many continues, and runs this many times as far."""
    respect_annealing: bool = True
    """Judge no trial before its own schedules have reached their final values."""


class FinalistsConfig(Settings):
    top: int = Field(default=0, ge=0)
    """Train this many of the best trials on more seeds. The best mean then wins."""
    seeds: int = Field(default=3, ge=2, le=999)
    """Seeds per finalist, counting the trial's own."""


class SweepConfig(Settings):
    """Build one with `SweepConfig.load`; docs/sweeps.md describes the file."""

    name: str | None = None
    """If unset, the name comes from the settings and the data, so the same command finds the same sweep."""
    base: RunConfig
    """The settings of the run that every trial starts from."""
    space: dict[str, Dimension] = Field(min_length=1)
    """The keys to search, each with its range."""
    metric: str
    """A validation metric, of which a trial's best so far counts, or a training loss such as `loss/total`. If left out,
    it is the base run's metric."""
    direction: Literal["minimize", "maximize"] | None = None
    """It follows from the metric, and the wrong one is refused."""
    search: Literal["tpe", "grid"] = "tpe"
    """Optuna's TPE, which takes over from random draws after 4 trials, or a full grid."""
    max_changes: int | None = Field(default=None, ge=1)
    """In a grid, run only the points that differ from the first trial in at most this many keys."""
    trials: int | None = Field(default=None, ge=1)
    """The total, counting earlier jobs. If unset, it is 8, or unlimited with `hours` or a grid."""
    hours: float | None = Field(default=None, gt=0)
    """Start no trial after this long, counting earlier jobs. Trials under way still finish."""
    concurrency: int | None = Field(default=None, ge=1)
    """Trials at a time. If unset, as many run as fit."""
    seed: int = 0
    """Seeds the search."""
    asha: AshaConfig = AshaConfig()
    finalists: FinalistsConfig = FinalistsConfig()

    @classmethod
    def load(cls, file: str | None = None, overrides: Mapping[str, Any] | None = None, **settings: Any) -> Self:
        """`overrides` change the base run, and `settings` the sweep. With no file, GEPSAN's weights are swept."""
        given: dict[str, Any] = read_yaml(file) if file else dict(_DEFAULT_SWEEP)
        run, space = given.pop("base", None) or {}, given.pop("space", {})
        if not isinstance(run, Mapping):
            raise UserError("base: must hold a run's settings, such as `preset: small`")
        values = merge(given, settings)
        metric = str(values.get("metric") or "")
        is_loss = "loss" in metric
        base = RunConfig.from_layers(
            run, {"validation.metric": metric} if metric and not is_loss else {}, overrides or {}
        )
        return validated(
            cls, {"space": space} | values | {"base": base, "metric": metric if is_loss else base.validation.metric}
        )

    @property
    def maximizes(self) -> bool:
        return is_maximized(self.metric)

    @property
    def trial_budget(self) -> int | None:
        """None where time, or the end of the grid, is the only limit."""
        return self.trials or (None if self.hours or self.search == "grid" else DEFAULT_TRIALS)

    def first_values(self) -> Params:
        """The paper's loss weights, else the base run's values, as far as the space holds them."""
        has_paper = "paper" in self.base.task_type.presets
        source = RunConfig.from_layers({"task": self.base.task, "preset": "paper"}) if has_paper else self.base
        paper = source.model.model_dump()
        names = [name for name in self.base.task_type.loss_settings if isinstance(paper[name], float)]
        offers = [*flatten(self.base.model_dump(mode="json")).items(), *((f"model.{n}", paper[n]) for n in names)]
        return {key: value for key, value in offers if key in self.space and self.space[key].holds(value)}

    def fixed_settings(self) -> dict[str, Any]:
        """What must not change when a sweep resumes."""
        own = self.model_dump(mode="json", include={"space", "metric", "search", "max_changes", "seed", "asha"})
        length = {"epochs": self.base.train.epochs, "max_steps": self.base.train.max_steps}
        return own | {"base": self.base.fixed_settings() | length}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.name is not None:
            checked_name(self.name, "sweep")
        self._check_space()
        self._check_objective()
        return self

    def _check_space(self) -> None:
        earlier: list[str] = []
        for key, dimension in self.space.items():
            if _is_under(key, _SHARED_BY_TRIALS):
                raise ValueError(f"space: {key} cannot be searched, because all trials must share it; set it in `base`")
            for condition, values in dimension.when.items():
                if condition not in earlier or not all(map(self.space[condition].holds, values)):
                    raise ValueError(
                        f"space: {key} depends on {condition}, which must be searched above it, with {values}"
                    )
            if self.search == "grid" and dimension.grid() is None:
                raise ValueError(f"space: a grid needs `choice` or `integer`, but {key} is a continuous range")
            for value in dimension.probes:
                self.base.override({key: value})
            earlier.append(key)

    def _check_objective(self) -> None:
        task = self.base.task_type

        def searched(settings: tuple[str, ...]) -> str:
            return ", ".join(key for key in self.space if _is_under(key, tuple(f"model.{s}" for s in settings)))

        if "loss" in self.metric and (weights := searched(task.loss_settings)):
            raise ValueError(
                f"metric: {self.metric} is a training loss, and the space holds loss weights ({weights}). A smaller "
                "weight lowers the total without a better model, and a loss that sees the answer, as GEPSAN's "
                f"prediction loss does, rewards a beta of zero. "
                f"Use a validation metric, such as {self.base.validation.metric}"
            )
        if "loss" in self.metric and not self.metric.startswith(LOSS_PREFIX):
            raise ValueError(
                f"metric: there is no {self.metric}. Name a validation metric, such as "
                f"{self.base.validation.metric}, or a training loss as in metrics.jsonl, such as {LOSS_PREFIX}total"
            )
        is_likelihood = self.metric.startswith(LOSS_PREFIX) or self.metric.endswith("_nll")
        if is_likelihood and (sizes := searched(task.vocabulary_settings)):
            raise ValueError(
                f"metric: {self.metric} falls as the vocabulary shrinks, and the space holds {sizes}. "
                "Use a text metric, such as cider"
            )
        if self.direction not in (None, wanted := "maximize" if self.maximizes else "minimize"):
            raise ValueError(f"direction: to {self.direction} {self.metric} would find the worst model; use {wanted}")


def _is_under(key: str, sections: tuple[str, ...]) -> bool:
    return any(key == section or key.startswith(f"{section}.") for section in sections)
