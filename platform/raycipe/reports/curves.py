"""A run's log as charts, and what it says of the run's health."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from raycipe.evaluation.floors import EQUAL_STEPS, RANDOM, READ_OUT, REPEAT
from raycipe.evaluation.metric_names import DISTINCT, HEADLINE_METRICS, ORACLE
from raycipe.registry.version import higher_is_better
from raycipe.reports.charts import BROWN, GOLD, GREEN, MUTED, ONE_POINT, PURPLE, RED, Chart, Key, Series, line_chart
from raycipe.reports.page import Section
from raycipe.reports.tables import Table, floor_name, floor_rows, heading, scores
from raycipe.reports.trained import Trained
from raycipe.training.config import ORACLE_SAMPLES

COLLAPSED_KL = 0.1
"""Nats a step. A choice between two equally likely sentences would take 0.69."""
CHARTED_METRICS = (
    *("bleu4", "meteor", "cider", "ing", "verb", "ingredient_f1", "segment_f1"),
    *(ORACLE + "bleu4", ORACLE + "cider"),
)
_LOSS, _KL, _SPEED = "loss/", "loss/kl", "records_per_second"
_BOOKKEEPING = ("format_version", "kind", "step", "time", "epoch")
_TITLES = {"lr": "Learning rate", _SPEED: "Records a second"}
_FLOOR_COLOURS = {
    floor_name(RANDOM): GOLD,
    floor_name(REPEAT): PURPLE,
    floor_name(READ_OUT): GREEN,
    floor_name(EQUAL_STEPS): BROWN,
}

Log = Mapping[str, Series]


def series_of(lines: Sequence[Mapping[str, Any]], kind: str) -> Log:
    """The steps and values of each name, from the lines of `metrics.jsonl`."""
    series: dict[str, tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    for line in lines:
        for name, value in line.items():
            if line["kind"] == kind and name not in _BOOKKEEPING:
                series[name][0].append(line["step"])
                series[name][1].append(value)
    return dict(series)


def latent_warnings(trained: Trained, training: Log) -> Iterator[str]:
    advice = "Lower model.beta, lengthen its annealing, or raise model.alpha."
    if _KL in training:
        values = training[_KL][1]
        recent = statistics.median(values[-max(1, len(values) // 10) :])
        if recent < COLLAPSED_KL:
            yield (
                f"The latent has collapsed: KL is {recent:.2g} nats a step over the last tenth of the log, so the "
                f"model ignores it and its candidates will be alike. {advice}"
            )
            return
    samples = trained.config["validation"]["samples"] or ORACLE_SAMPLES
    if _KL in training and samples > 1 and trained.metrics.get(DISTINCT, 100) < 105 / samples:
        yield f"The latent has collapsed: a step's {samples} candidates are nearly always one sentence. {advice}"


def validation_section(trained: Trained, validation: Log) -> Section:
    metric, floors = trained.config["validation"]["metric"], trained.floors
    if not trained.metrics:
        return Section("Validation", "There is no validation score.")

    def chart(name: str) -> Chart:
        return line_chart(
            heading(name) + " (lower is better)" * (not higher_is_better(name)),
            {"Model": validation[name]},
            levels={
                Key(key, _FLOOR_COLOURS.get(key, MUTED), "dashed"): floor[name]
                for key, floor in floors.items()
                if name in floor
            },
            best=(trained.step, trained.metrics[name]) if name in trained.metrics else None,
            from_zero=higher_is_better(name),
            at_least_to=ONE_POINT,
        )

    likelihoods = [name for name in trained.metrics if name.endswith("_nll")]
    charted = [name for name in dict.fromkeys([metric, *likelihoods, *CHARTED_METRICS]) if name in validation]
    names = [name for name in HEADLINE_METRICS if name in trained.metrics]
    rows = [{"System": "Model", **scores(trained.metrics, names)}]
    return Section(
        "Validation",
        f"The checkpoint of step {trained.step:,} was chosen by {heading(metric)}."
        + " A floor is a method that learns nothing." * bool(floors)
        + " An oracle picks the best candidate by reading the answer." * any(ORACLE in name for name in charted),
        charts=[chart(name) for name in charted],
        tables=[Table(f"Validation scores at step {trained.step:,}", rows, "", floor_rows(floors, names))]
        * bool(names),
    )


def training_sections(training: Log) -> list[Section]:
    losses = [name for name in training if name.startswith(_LOSS)]
    others = [name for name in training if name not in losses]
    if not losses:
        return [Section("Losses", "No step has been logged.")]
    return [
        Section(
            "Losses",
            "On training batches. The total is weighted, and the others are not.",
            [
                line_chart(
                    name.removeprefix(_LOSS),
                    {"Loss": training[name]},
                    levels={Key("Collapsed below this", RED, "dashed"): COLLAPSED_KL} if name == _KL else None,
                )
                for name in losses
            ],
        ),
        Section(
            "Schedules and speed",
            charts=[line_chart(_TITLES.get(name, name), {name: training[name]}, from_zero=True) for name in others],
        ),
    ]


def throughput(training: Log) -> str:
    return f"{statistics.median(training[_SPEED][1]):,.1f} records a second" if _SPEED in training else ""
