"""The page of a sweep, finished or not."""

import math
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import offset_copy

from raycipe.data.dataset import Dataset
from raycipe.reports import charts
from raycipe.reports.charts import BLUE, GREEN, GREY, MUTED, ONE_POINT, ORANGE, RED, Chart, Key
from raycipe.reports.page import SYNTHETIC, Page, Part, Section, duration
from raycipe.reports.tables import Row, Score, Table, heading
from raycipe.reports.trained import all_versions
from raycipe.storage.configs import flatten
from raycipe.storage.store import Store
from raycipe.sweeps.config import SweepConfig
from raycipe.sweeps.records import FULL, SweepFolder, SweepRecord, Trial, Value, best_first
from raycipe.sweeps.space import Dimension
from raycipe.sweeps.study import importances
from raycipe.utils.terminal import cell

_BEST, _COMPLETE = Key("best", ORANGE, "dot"), Key("complete", BLUE, "dot")
_PRUNED, _RUNNING = Key("pruned", GREY, "square"), Key("running", GREEN, "ring")
_WAITING = Key("paused or died", GREY, "ring")
_BROKEN = Key("diverged or failed", RED, "cross")
_MARKERS = {"dot": "o", "ring": "o", "square": "s", "cross": "x"}
_SIDE_BY_SIDE, _MARK_SPACING = 3, 7
_FEW_TRIALS = 20


def sweep_page(folder: SweepFolder, store: Store) -> Page:
    record, everything = folder.record(), folder.trials_now(store)
    trials, repeats = [each for each in everything if not each.repeat], [each for each in everything if each.repeat]
    space = {key: Dimension.model_validate(dimension) for key, dimension in record.settings["space"].items()}
    # Only these two matter here, so a sweep of a task that is not installed opens too.
    config = SweepConfig.model_construct(space=space, metric=record.settings["metric"])  # type: ignore[call-arg]
    ranking = best_first(trials, config.maximizes)
    registered = [version for version in all_versions(store) if version.lineage.sweep == folder.name]
    chosen = max(registered, key=lambda version: version.created, default=None)
    best = next((trial for trial in ranking if trial.status == "complete"), None)
    keys = {trial.id: _key(trial, best) for trial in trials}

    tables = [_trials(config, [*ranking, *(trial for trial in trials if trial not in ranking)])]
    others = [*_finalists(trials, repeats), *_messages(trials)]
    sections = [
        Section("Trials", tables=tables + others),
        Section("Settings", part=Part("settings", _given(record))),
    ]
    if ranking:
        history = [_history(config, trials, keys), _progress(config, ranking, keys), *_importances(config, trials)]
        sections.insert(0, Section("Search", charts=[*history, _parallel_coordinates(config, trials, keys)]))
    counts = Counter(trial.status for trial in trials)
    facts = {
        "Objective": f"{'highest' if config.maximizes else 'lowest'} {heading(config.metric)}",
        "Data": record.dataset,
        "Trials": ", ".join(f"{count} {status}" for status, count in counts.items()) or "none yet",
        "Best": f"trial {best.id}, {cell(best.value)}" if best else "",
        "Registered": f"trial {chosen.lineage.trial}, as {chosen.ref}" if chosen else "",
        "Time": duration(max(trial.sweep_seconds for trial in trials)) if trials else "",
    }
    dataset = Dataset.find(record.dataset, store)
    warnings = [SYNTHETIC] * bool((dataset and dataset.manifest.synthetic) or (chosen and chosen.synthetic))
    warnings += ["No trial has finished."] * (best is None)
    if folder.state() in ("paused", "died"):
        warnings.append("This sweep has not ended, and no job is running it. The command that started it goes on.")
    if ranking and config.maximizes and not any(round(trial.value or 0, 2) for trial in ranking):
        warnings.append("Every trial scores 0.00, so their order and the importances mean nothing.")
    return Page("Sweep", folder.name, facts, sections, warnings, exported=[Section("Trials", tables=tables)])


def _given(record: SweepRecord) -> dict[str, object]:
    return {key: value for key, value in flatten(record.settings).items() if value is not None}


def _key(trial: Trial, best: Trial | None) -> Key:
    if trial is best:
        return _BEST
    keys = {"complete": _COMPLETE, "pruned": _PRUNED, "running": _RUNNING, "paused": _WAITING, "died": _WAITING}
    return keys.get(trial.status, _BROKEN)


def _legend(keys: Sequence[Key]) -> list[Key]:
    return [key for key in (_BEST, _COMPLETE, _PRUNED, _RUNNING, _WAITING, _BROKEN) if key in keys]


def _layer(key: Key) -> int:
    return {_BEST: 4, _COMPLETE: 3}.get(key, 2)


def _mark(axes: Axes, x: float, y: float, key: Key, **look: Any) -> None:
    """Above every line."""
    look |= {"color": key.colour, "markerfacecolor": "white" if key.mark == "ring" else key.colour, "markersize": 4.5}
    axes.plot(x, y, _MARKERS[key.mark], zorder=10 + _layer(key), clip_on=False, **look)


def _is_near_zero(config: SweepConfig, values: Iterable[float]) -> bool:
    return config.maximizes and all(0 <= value < ONE_POINT for value in values)


def _objective_axis(axes: Axes, config: SweepConfig, values: Iterable[float]) -> None:
    axes.set_ylabel(heading(config.metric))
    axes.grid(axis="y")
    if _is_near_zero(config, values):
        axes.set_ylim(charts.zero_to(ONE_POINT))


def _trials(config: SweepConfig, trials: Sequence[Trial]) -> Table:
    rows: list[Row] = [
        {
            "Trial": trial.id,
            "Status": trial.status,
            config.metric: trial.value,
            "Steps": trial.steps,
            **{key.removeprefix("model."): trial.params.get(key) for key in config.space},
            "Run": trial.run,
        }
        for trial in trials
    ]
    note = "A pruned or unfinished trial's value is from the last rung that it reached, so it ranks below the others."
    return Table("Best first", rows, note)


def _messages(trials: Sequence[Trial]) -> list[Table]:
    rows: list[Row] = [{"Trial": t.id, "Status": t.status, "Message": t.message} for t in trials if t.message]
    return [Table("What went wrong", rows)] if rows else []


def _finalists(trials: Sequence[Trial], repeats: Sequence[Trial]) -> list[Table]:
    rows: list[Row] = []
    for trial in trials:
        if again := [repeat for repeat in repeats if repeat.id == trial.id]:
            runs = [trial, *again]
            values = [run.value for run in runs if run.status == "complete" and run.value is not None]
            mean = Score(statistics.fmean(values), digits=2) if len(values) == len(runs) else None
            each = ", ".join(cell(run.value) if run.status == "complete" else run.status for run in runs)
            rows.append({"Trial": trial.id, "On each seed": each, "Mean": mean})
    return [Table("Finalists", rows, "The best mean is registered.")] if rows else []


@charts.styled
def _history(config: SweepConfig, trials: Sequence[Trial], keys: dict[int, Key]) -> Chart:
    axes = charts.new_axes()
    for trial in trials:
        if trial.value is not None:
            _mark(axes, trial.id, trial.value, keys[trial.id])
        else:
            _mark(axes, trial.id, 0, keys[trial.id], transform=axes.get_xaxis_transform())
    complete = [trial for trial in trials if trial.status == "complete" and trial.value is not None]
    if complete:
        so_far = list(accumulate((trial.value or 0 for trial in complete), max if config.maximizes else min))
        ids = [trial.id for trial in complete]
        axes.step([*ids, trials[-1].id], [*so_far, so_far[-1]], where="post", color=ORANGE, linewidth=1)
    axes.set(xlabel="trial", xlim=(-0.5, trials[-1].id + 0.5))
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    _objective_axis(axes, config, (trial.value or 0 for trial in trials))
    note = "The line is the best complete trial so far." * bool(complete)
    note += " A mark on the axis has no value." * any(trial.value is None for trial in trials)
    return charts.finished(axes, "History", _legend(list(keys.values())), note)


@charts.styled
def _progress(config: SweepConfig, ranking: Sequence[Trial], keys: dict[int, Key]) -> Chart:
    axes = charts.new_axes()
    for trial in ranking:
        key, (progress, values) = keys[trial.id], zip(*sorted(trial.reports.items()), strict=True)
        axes.plot([100 * done / FULL for done in progress], values, color=key.colour, linewidth=1.2, zorder=_layer(key))
    axes.set(xlabel="% of the trial's steps", xlim=(0, 115), xticks=range(0, 101, 20))
    _objective_axis(axes, config, (value for trial in ranking for value in trial.reports.values()))
    low, high = axes.get_ylim()
    for crowd in _crowds(ranking, (high - low) / 12):
        shown, x = crowd[:_SIDE_BY_SIDE], 100 * crowd[0].progress / FULL
        for place, trial in enumerate(shown):
            aside = offset_copy(axes.transData, axes.figure, _MARK_SPACING * place, units="points")  # type: ignore[arg-type]
            _mark(axes, x, trial.value or 0, keys[trial.id], transform=aside)
        numbers = ", ".join(str(trial.id) for trial in shown) + f" +{len(crowd) - len(shown)}" * (crowd != shown)
        _write(axes, numbers, (x, crowd[0].value or 0), (_MARK_SPACING * len(shown), 0), va="center", color=MUTED)
    note = "Each trial has its number where it ends. Trials that end at one place stand side by side."
    return charts.finished(axes, "Where trials were pruned", _legend([keys[trial.id] for trial in ranking]), note)


def _crowds(ranking: Sequence[Trial], gap: float) -> list[list[Trial]]:
    """Trials that end at one rung, so near each other that their marks or numbers would overlap."""
    crowds: list[list[Trial]] = []
    for trial in ranking:
        first = crowds[-1][0] if crowds else None
        if first and first.progress == trial.progress and abs((first.value or 0) - (trial.value or 0)) < gap:
            crowds[-1].append(trial)
        else:
            crowds.append([trial])
    return crowds


def _write(axes: Axes, text: str, at: tuple[float, float], offset: tuple[int, int], **look: Any) -> None:
    backing = {"facecolor": "white", "linewidth": 0, "pad": 1}
    axes.annotate(text, at, offset, textcoords="offset points", bbox=backing, zorder=5, **look)


def _importances(config: SweepConfig, trials: Sequence[Trial]) -> list[Chart]:
    shares = {key.removeprefix("model."): 100 * share for key, share in importances(config, trials).items()}
    note = "Each setting's share in explaining the trials' ranks."
    note += f" With {len(trials)} trials, this is a hint at best." * (len(trials) < _FEW_TRIALS)
    return [charts.bar_chart("Importances", shares, note)] if shares else []


def _place(dimension: Dimension, value: Value) -> float:
    """From 0 to 1 along the axis."""
    if dimension.choice:
        return dimension.choice.index(value) / (len(dimension.choice) - 1) if len(dimension.choice) > 1 else 0.5
    scale = math.log if dimension.log else float
    low, high, at = (scale(number) for number in (*dimension.extremes, value))  # type: ignore[arg-type]
    return (at - low) / (high - low)


def _parallel_coordinates(config: SweepConfig, trials: Sequence[Trial], keys: dict[int, Key]) -> Chart:
    narrow, wide = (_parallel_axes(config, trials, keys, upright) for upright in (False, True))
    return replace(narrow, wide_svg=wide.svg)


@charts.styled
def _parallel_axes(config: SweepConfig, trials: Sequence[Trial], keys: dict[int, Key], upright: bool) -> Chart:
    """Unless `upright`, the axes lie one below the other, which leaves room for their names on a phone."""
    values = [trial.value for trial in trials if trial.value is not None]
    low, high = (0, ONE_POINT) if _is_near_zero(config, values) else (min(values), max(values))
    objective = Dimension(uniform=(low, high)) if low < high else Dimension(choice=(low,))
    rails = {**config.space, config.metric: objective}
    axes = charts.new_axes(3 if upright else 0.3 + 0.62 * len(rails), wide=upright)

    def xy(rail: Any, place: Any) -> tuple[Any, Any]:
        return (rail, place) if upright else (place, rail)

    for rail, (name, dimension) in enumerate(rails.items()):
        axes.plot(*xy([rail, rail], [0, 1]), color="#c5cad0", linewidth=1, zorder=1)
        title = heading(name).removeprefix("model.") + " (log)" * bool(dimension.log)
        if upright:
            _write(axes, title.replace(".", ".\n"), xy(rail, 1), (0, 12), ha="center", weight="bold")
        else:
            _write(axes, title, xy(rail, 0), (0, 6), weight="bold")
        for tick in dimension.extremes:
            at = _place(dimension, tick)
            text = f"{tick:.4g}" if isinstance(tick, float) else charts.label(cell(tick) or "none")
            side = "left" if upright or at == 0 else "right" if at == 1 else "center"
            _write(axes, text, xy(rail, at), (6, 0) if upright else (0, -9), ha=side, va="center", color=MUTED)
    for trial in trials:
        key, point = keys[trial.id], trial.params | ({} if trial.value is None else {config.metric: trial.value})
        places = [_place(dimension, point[name]) if name in point else math.nan for name, dimension in rails.items()]
        line: dict[str, Any] = {"linewidth": 2 if key is _BEST else 1, "linestyle": "--" if key is _BROKEN else "-"}
        axes.plot(*xy(range(len(rails)), places), color=key.colour, marker=".", zorder=_layer(key), **line)
    axes.margins(0.02)
    axes.yaxis.set_inverted(not upright)
    axes.set_axis_off()
    legend = [replace(key, mark="dashed" if key is _BROKEN else "line") for key in _legend(list(keys.values()))]
    return charts.finished(axes, "Parallel coordinates", legend, "Each line is one trial.")
