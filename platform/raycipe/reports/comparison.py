"""Several runs or models side by side. Scores share a table only if they share their data and protocol."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from raycipe.evaluation.assessment import ONE_SEED_CAVEAT
from raycipe.evaluation.compare import group_differences
from raycipe.evaluation.metric_names import HEADLINE_METRICS, ORACLE
from raycipe.evaluation.result import Evaluation
from raycipe.reports.charts import ONE_POINT, Chart, interval_chart, line_chart
from raycipe.reports.curves import latent_warnings, series_of
from raycipe.reports.evaluations import basis_of, comparable_groups, departures, ways
from raycipe.reports.page import SYNTHETIC, Page, Section, quoted
from raycipe.reports.papers import paper_tables
from raycipe.reports.tables import (
    Row,
    Score,
    Table,
    fair_floors,
    floor_rows,
    heading,
    scores,
    with_best_marked,
)
from raycipe.reports.trained import Trained
from raycipe.runs.recording import read_metrics
from raycipe.storage.configs import flatten
from raycipe.storage.documents import digest
from raycipe.training.config import RunConfig
from raycipe.utils.terminal import cell

_CHARTED = ("bleu4", "cider", "ing", "ingredient_f1", "segment_f1")
_MOST_CURVES = 8
_MOST_NAMES = 4
_WRITTEN = {"step": "Next steps", "paragraph": "Captions", "dense": "Step boundaries"}
_DETAILS = ("Input", "Beam")
_NOT_SETTINGS = ("name", "register", "mlflow", "data.source", "cluster.", "checkpoint.", "train.log_every")

Scored = tuple[Trained, Evaluation]


def comparison_page(models: Sequence[Trained], evaluations: Sequence[Evaluation]) -> Page:
    sections = [*evaluation_sections(models, evaluations), *_validation_sections(models)]
    if published := paper_tables({model.protocol for model in models}):
        sections.append(Section("The papers' rows", tables=published))
    names = [model.name for model in models]
    title = quoted(names) if len(names) <= _MOST_NAMES else f"{quoted(names[:1])} and {len(names) - 1} others"
    facts = {
        **{kind: quoted(model.name for model in own) for kind, own in _grouped(models, lambda m: m.kind).items()},
        "Trained on": ", ".join(dict.fromkeys(model.dataset for model in models)),
    }
    overview = Section("Runs", tables=[_overview(models), *_differences(models)])
    return Page(
        "Comparison", title, facts, [*sections, overview], list(_warnings(models, evaluations)), exported=sections
    )


def _grouped(models: Iterable[Trained], key: Callable[[Trained], str]) -> dict[str, list[Trained]]:
    groups = defaultdict(list)
    for model in models:
        groups[key(model)].append(model)
    return groups


def _warnings(models: Sequence[Trained], evaluations: Sequence[Evaluation]) -> Iterator[str]:
    if any(model.synthetic for model in models) or any(each.synthetic for each in evaluations):
        yield SYNTHETIC
    protocols = {model.protocol for model in models}
    if max(len(protocols), len(comparable_groups(evaluations)), len(_validation_groups(models))) > 1:
        yield "The scores differ in data or protocol, so each kind has its own section. Do not compare across them."
    evaluated = {each.model for each in evaluations}
    if names := [model.name for model in models if model.ref and model.ref not in evaluated]:
        yield f"No evaluation is stored for {quoted(names)}, so there are no intervals. Give --data to make one."
    for model in models:
        name = quoted([model.name])
        if not model.ref:
            yield f"The run {name} ({model.state}) has saved no trained weights, so it cannot be evaluated."
        if model.run and any(latent_warnings(model, series_of(read_metrics(model.run), "train"))):
            yield f"The latent of {name} has collapsed: see its own report."


def evaluation_sections(models: Sequence[Trained], evaluations: Sequence[Evaluation]) -> list[Section]:
    sections = []
    for group in comparable_groups(evaluations):
        first = group[0]
        scored = [(model, each) for model in models for each in group if each.model == model.ref]
        title = ", ".join([f"{first.dataset}, {first.split} split", *departures(first)])
        steps = f", {first.examples:,} steps" * (first.protocol == "step")
        basis = f"{title}: {first.videos:,} records{steps}, {first.protocol} protocol"
        basis += ", synthetic" * any(each.synthetic for each in group)
        main = _score_table(basis, scored, HEADLINE_METRICS)
        oracles = [
            _score_table(
                f"{basis}, best of {samples} candidates, picked by reading the answer",
                [pair for pair in scored if pair[1].settings["samples"] == samples],
                [ORACLE + name for name in HEADLINE_METRICS],
            )
            for samples in sorted({each.settings["samples"] for each in group} - {0})
        ]
        alike = [each for each in evaluations if basis_of(each) == basis_of(first)]
        tables = [main, *oracles, *_seed_tables(basis, scored), *_paired_tables(basis, models, alike)]
        intro = " ".join(dict.fromkeys(f"Warning: {text}." for each in group for text in each.warnings))
        charts = _interval_charts(main, first.protocol) if len(scored) > 1 else []
        sections.append(Section(f"{_WRITTEN[first.protocol]} of {title}", intro, charts, tables))
    return sections


def _input(model: Trained, evaluation: Evaluation) -> str:
    return ", ".join([model.describe_input(evaluation.settings["streams"]), *ways(evaluation)])


def _score_table(title: str, scored: Sequence[Scored], names: Sequence[str]) -> Table:
    beams_differ = len({each.settings["beam"] for _, each in scored}) > 1
    rows: list[Row] = [
        {
            "System": model.name,
            "Input": _input(model, each),
            "Beam": each.settings["beam"] if beams_differ else None,
            **scores(each.metrics, names, each.intervals),
        }
        for model, each in scored
    ]
    floors = fair_floors(scored[0][1].floors, scored[0][0].protocol)
    note = "Scores are times 100."
    if any(each.intervals for _, each in scored):
        note += " Ranges are 95% bootstrap intervals over records; they leave out the variation between training seeds."
    return Table(title, with_best_marked(rows, names), note, floor_rows(floors, names), _DETAILS)


def _chart_title(metric: str, protocol: str) -> str:
    return f"{heading(metric)}, {protocol} protocol"


def _interval_charts(table: Table, protocol: str) -> list[Chart]:
    def label(row: Row) -> str:
        is_repeated = sum(other["System"] == row["System"] for other in table.rows) > 1
        details = [cell(row[key]) for key in _DETAILS if is_repeated and row[key]]
        return ", ".join([str(row["System"]), *details])

    def points(rows: Sequence[Row], name: str) -> list[tuple[str, Score]]:
        return [(label(row), score) for row in rows if isinstance(score := row.get(name), Score)]

    return [
        interval_chart(_chart_title(name, protocol), points(table.rows, name), points(table.reference_rows, name))
        for name in _CHARTED
        if name in table.columns
    ]


def _settings(model: Trained) -> dict[str, object]:
    config = RunConfig.stored(model.config).model_dump(mode="json") if model.is_installed else model.config
    return {key: value for key, value in flatten(config).items() if not key.startswith(_NOT_SETTINGS)}


def _seed_tables(basis: str, scored: Sequence[Scored]) -> list[Table]:
    families: dict[str, dict[int, Scored]] = defaultdict(dict)
    for model, each in scored:
        parent = model.version and model.version.lineage.parent
        same = [
            _settings(model) | {"seed": 0},
            model.fingerprint,
            parent,
            _input(model, each),
            each.settings["beam"],
        ]
        families[digest(same)][model.config["seed"]] = model, each
    groups = [list(seeds.values()) for seeds in families.values() if len(seeds) > 1]
    if not groups:
        return []
    means: list[Row] = []
    differences: list[Row] = []
    for group in groups:
        evaluations = [each for _, each in group]
        row: Row = {"System": _group_name(group), "Input": _input(*group[0])}
        means.append(row | {"Seeds": len(group)} | {name: _mean(evaluations, name) for name in HEADLINE_METRICS})
        if group is not groups[0]:
            found = group_differences(evaluations, [each for _, each in groups[0]], group[0][0].store)
            row["System"] = f"{row['System']} minus {_group_name(groups[0])}"
            differences.append(
                row | {n: Score(found[n].value, found[n].interval) for n in HEADLINE_METRICS if n in found}
            )
    note = "Runs that differ only in their seed: the mean ± the standard deviation, and the lowest to the highest."
    tested = "Ranges are 95% intervals that cover both seeds and records. One that holds 0 shows no difference."
    tables = [Table(f"{basis}, means over seeds", means, note, details=_DETAILS)]
    return tables + [Table(f"{basis}, differences over seeds", differences, tested, details=_DETAILS)] * bool(
        differences
    )


def _group_name(group: Sequence[Scored]) -> str:
    names = {model.run.record().group if model.run else None for model, _ in group}
    return (len(names) == 1 and names.pop()) or ", ".join(model.name for model, _ in group)


def _mean(evaluations: Sequence[Evaluation], name: str) -> Score | None:
    if not all(name in each.metrics for each in evaluations):
        return None
    values = [each.metrics[name] for each in evaluations]
    return Score(statistics.fmean(values), (min(values), max(values)), deviation=statistics.stdev(values))


def _paired_tables(basis: str, models: Sequence[Trained], evaluations: Sequence[Evaluation]) -> list[Table]:
    """The newest of each pair. A model may have been evaluated against several others, and alone since."""
    by_ref = {model.ref: model for model in models}
    beams_differ = len({each.settings["beam"] for each in evaluations}) > 1
    rows: dict[str, Row] = {}
    for each in evaluations:
        if paired := each.comparison:
            model, other = by_ref[each.model], by_ref.get(paired.against)
            row: Row = {
                "System": f"{model.name} minus {other.name if other else paired.against}",
                "Input": _input(model, each),
                "Beam": each.settings["beam"] if beams_differ else None,
            }
            differences = ((name, paired.differences.get(name)) for name in HEADLINE_METRICS)
            rows[digest(row)] = row | {name: Score(by.value, by.interval) for name, by in differences if by}
    note = f"Ranges are paired 95% intervals. One that holds 0 shows no difference. {ONE_SEED_CAVEAT}"
    return [Table(f"{basis}, differences", list(rows.values()), note, details=_DETAILS)] if rows else []


def _validation_groups(models: Sequence[Trained]) -> list[list[Trained]]:
    def basis(model: Trained) -> str:
        validation, verbs = model.config["validation"], model.config["data"]["verbs"]
        return digest([model.fingerprint, model.protocol, validation["limit"], validation["seed"], verbs])

    return list(_grouped((model for model in models if model.metrics.keys() & HEADLINE_METRICS), basis).values())


def _validation_sections(models: Sequence[Trained]) -> Iterator[Section]:
    groups = _validation_groups(models)
    for group in groups:
        first, validation = group[0], group[0].config["validation"]
        subset = f", at most {validation['limit']:,} records (seed {validation['seed']})"
        verbs = f", verbs of {first.config['data']['verbs']}" * bool(first.config["data"]["verbs"])
        title = f"{first.dataset}, validation during training: {first.protocol} protocol"
        title += subset * (len(groups) > 1) + verbs + ", synthetic" * first.synthetic
        rows: list[Row] = [
            {"System": model.name, "Input": model.describe_input(), **scores(model.metrics, HEADLINE_METRICS)}
            for model in group
        ]
        floors = floor_rows(next(filter(None, (model.floors for model in group)), {}), HEADLINE_METRICS)
        note = "These records chose the checkpoints, so the scores flatter them."
        has_twin = sum((other.dataset, other.protocol) == (first.dataset, first.protocol) for other, *_ in groups) > 1
        yield Section(
            f"{_WRITTEN[first.protocol]} of {first.dataset}, validation" + (subset + verbs) * has_twin,
            "These scores do not compare with those of another section." * (len(groups) > 1),
            list(_validation_charts(group)),
            [Table(title, with_best_marked(rows, HEADLINE_METRICS), note, floors, _DETAILS)],
        )


def _validation_charts(group: Sequence[Trained]) -> Iterator[Chart]:
    shown = [model for model in group if model.run][:_MOST_CURVES]
    logs = {model.name: series_of(read_metrics(model.run), "validation") for model in shown if model.run}
    note = f"The first {_MOST_CURVES} runs." * (len(group) > _MOST_CURVES)
    for name in _CHARTED:
        if curves := {run: log[name] for run, log in logs.items() if name in log}:
            title = _chart_title(name, group[0].protocol)
            yield line_chart(title, curves, from_zero=True, at_least_to=ONE_POINT, always_legend=True, note=note)


def _overview(models: Sequence[Trained]) -> Table:
    rows: list[Row] = [
        {
            "System": model.name,
            "Model": model.kind,
            "Trained on": model.dataset,
            "Fine-tuned from": model.parent,
            "State": model.state,
            "Checkpoint's step": model.step,
            "Run": model.run.name if model.run else None,
            "Registered as": model.registered_as,
        }
        for model in models
    ]
    return Table("What is compared", rows)


def _differences(models: Sequence[Trained]) -> list[Table]:
    """Each task has `model` settings of its own, and one name may mean different things in two."""
    tasks = _grouped(models, lambda model: model.config["task"])
    if len(tasks) == 1:
        tables = [_differing("Settings that differ", models, lambda _: True)]
    else:
        tables = [_differing("Settings that differ", models, lambda key: not key.startswith("model."))]
        tables += [
            _differing(f"Model settings that differ within {task}", own, lambda key: key.startswith("model."))
            for task, own in tasks.items()
        ]
    return [table for table in tables if table.rows]


def _differing(title: str, models: Sequence[Trained], is_wanted: Callable[[str], bool]) -> Table:
    """Of the settings that at least two of them have."""
    settings = {quoted([model.name]): _settings(model) for model in models}
    keys = dict.fromkeys(key for own in settings.values() for key in own if is_wanted(key))
    rows: list[Row] = [
        {"Setting": key, **{name: cell(own.get(key, "")) or "none" * (key in own) for name, own in settings.items()}}
        for key in keys
        if len({cell(own[key]) for own in settings.values() if key in own}) > 1
    ]
    return Table(title, rows)
