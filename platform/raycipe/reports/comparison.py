"""Several runs or models side by side. Scores share a table only if they share their data and protocol."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence

from raycipe.evaluation.metric_names import ORACLE
from raycipe.evaluation.result import Evaluation
from raycipe.reports.charts import Chart, interval_chart, line_chart
from raycipe.reports.curves import latent_warnings, series_of
from raycipe.reports.evaluations import comparable_groups, departures, ways
from raycipe.reports.page import SYNTHETIC, Page, Section
from raycipe.reports.papers import paper_table
from raycipe.reports.tables import (
    HEADLINE_METRICS,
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

_CHARTED = ("bleu4", "cider", "ing", "ingredient_f1")
_MOST_CURVES = 8
_NOT_SETTINGS = ("name", "register", "mlflow", "data.source", "cluster.", "checkpoint.", "train.log_every")

Scored = tuple[Trained, Evaluation]


def comparison_page(models: Sequence[Trained], evaluations: Sequence[Evaluation]) -> Page:
    sections = [
        *evaluation_sections(models, evaluations),
        *_validation_sections(models),
        Section(
            "The papers' rows", tables=[paper_table(name) for name in sorted({model.protocol for model in models})]
        ),
    ]
    title = " and ".join(model.name for model in models) if len(models) <= 2 else f"{len(models)} models compared"
    facts = {
        "Models": ", ".join(dict.fromkeys(model.kind for model in models)),
        "Trained on": ", ".join(dict.fromkeys(model.dataset for model in models)),
    }
    overview = Section("Runs", tables=[_overview(models), *_differences(models)])
    return Page(
        "Comparison", title, facts, [*sections, overview], list(_warnings(models, evaluations)), exported=sections
    )


def _warnings(models: Sequence[Trained], evaluations: Sequence[Evaluation]) -> Iterator[str]:
    if any(model.synthetic for model in models) or any(each.synthetic for each in evaluations):
        yield SYNTHETIC
    evaluated = {each.model for each in evaluations}
    if names := ", ".join(model.name for model in models if model.ref and model.ref not in evaluated):
        yield f"No evaluation is stored, and so there is no interval, for {names}. Give --data to make one."
    for model in models:
        if not model.ref:
            yield f"{model.name} ({model.state}) has not registered its best checkpoint, so it cannot be evaluated."
        if model.run and any(latent_warnings(model, series_of(read_metrics(model.run), "train"))):
            yield f"The latent of {model.name} has collapsed: see its own report."
    if len(comparable_groups(evaluations)) > 1:
        yield "The evaluations differ in data or protocol, so each kind has its own table. Do not compare across them."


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
        tables = [main, *oracles, *_seed_tables(basis, scored), *_paired_tables(basis, scored)]
        intro = " ".join(dict.fromkeys(f"Warning: {text}." for each in group for text in each.warnings))
        written = "Next steps" if first.protocol == "step" else "Captions"
        sections.append(Section(f"{written} of {title}", intro, _interval_charts(main) * (len(scored) > 1), tables))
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
    return Table(title, with_best_marked(rows, names), note, floor_rows(floors, names))


def _interval_charts(table: Table) -> list[Chart]:
    def label(row: Row) -> str:
        is_repeated = sum(other["System"] == row["System"] for other in table.rows) > 1
        details = [cell(row[key]) for key in ("Input", "Beam") if is_repeated and row[key]]
        return ", ".join([str(row["System"]), *details])

    def points(rows: Sequence[Row], name: str) -> list[tuple[str, Score]]:
        return [(label(row), score) for row in rows if isinstance(score := row.get(name), Score)]

    return [
        interval_chart(heading(name), points(table.rows, name), points(table.reference_rows, name))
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
    rows = []
    for family in (list(seeds.values()) for seeds in families.values() if len(seeds) > 1):
        row: Row = {"System": ", ".join(model.name for model, _ in family), "Input": _input(*family[0])}
        row["Seeds"] = len(family)
        for name in HEADLINE_METRICS:
            values = [each.metrics[name] for _, each in family if name in each.metrics]
            whole = len(values) == len(family)
            row[name] = Score(statistics.fmean(values), (min(values), max(values))) if whole else None
        rows.append(row)
    note = "Runs that differ only in their seed. Ranges are from the lowest to the highest."
    return [Table(f"{basis}, means over seeds", rows, note)] if rows else []


def _paired_tables(basis: str, scored: Sequence[Scored]) -> list[Table]:
    names, rows = {model.ref: model.name for model, _ in scored}, []
    for model, each in scored:
        if paired := each.comparison:
            row: Row = {"System": f"{model.name} minus {names.get(paired.against, paired.against)}"}
            row["Input"] = _input(model, each)
            differences = ((name, paired.differences.get(name)) for name in HEADLINE_METRICS)
            rows.append(row | {name: Score(by.value, by.interval) for name, by in differences if by})
    note = "Ranges are paired 95% intervals. One that holds 0 shows no difference."
    return [Table(f"{basis}, differences", rows, note)] if rows else []


def _validation_sections(models: Sequence[Trained]) -> list[Section]:
    groups: dict[str, list[Trained]] = defaultdict(list)
    for model in models:
        if model.metrics.keys() & HEADLINE_METRICS:
            validation, verbs = model.config["validation"], model.config["data"]["verbs"]
            basis = [model.fingerprint, model.protocol, validation["limit"], validation["seed"], verbs]
            groups[digest(basis)].append(model)
    tables: list[Table] = []
    charts: list[Chart] = []
    for group in groups.values():
        first, validation = group[0], group[0].config["validation"]
        title = f"{first.dataset}, validation during training: {first.protocol} protocol"
        title += f", at most {validation['limit']:,} records (seed {validation['seed']})" * (len(groups) > 1)
        title += f", verbs of {first.config['data']['verbs']}" * bool(first.config["data"]["verbs"])
        rows: list[Row] = [
            {"System": model.name, "Input": model.describe_input(), **scores(model.metrics, HEADLINE_METRICS)}
            for model in group
        ]
        floors = floor_rows(next(filter(None, (model.floors for model in group)), {}), HEADLINE_METRICS)
        note = "These records chose the checkpoints, so the scores flatter them."
        tables.append(
            Table(title + ", synthetic" * first.synthetic, with_best_marked(rows, HEADLINE_METRICS), note, floors)
        )
        charts += _validation_charts(group)
    return [Section("Validation", charts=charts, tables=tables)] if groups else []


def _validation_charts(group: Sequence[Trained]) -> Iterator[Chart]:
    shown = [model for model in group if model.run][:_MOST_CURVES]
    logs = {model.name: series_of(read_metrics(model.run), "validation") for model in shown if model.run}
    note = f"The first {_MOST_CURVES} runs." * (len(group) > _MOST_CURVES)
    for name in _CHARTED:
        if curves := {run: log[name] for run, log in logs.items() if name in log}:
            title = f"{heading(name)} of {next(iter(curves))}" if len(curves) == 1 else heading(name)
            yield line_chart(f"{title} on {group[0].dataset}", curves, from_zero=True, note=note)


def _overview(models: Sequence[Trained]) -> Table:
    rows: list[Row] = [
        {
            "System": model.name,
            "Model": model.kind,
            "Trained on": model.dataset,
            "State": model.state,
            "Checkpoint's step": model.step,
            "Run": model.run.name if model.run else None,
            "Registered as": model.ref,
        }
        for model in models
    ]
    return Table("What is compared", rows)


def _differences(models: Sequence[Trained]) -> list[Table]:
    """Of the settings that at least two of them have."""
    settings = {model.name: _settings(model) for model in models}
    keys = dict.fromkeys(key for own in settings.values() for key in own)
    rows: list[Row] = [
        {"Setting": key, **{name: cell(own.get(key, "")) or "none" * (key in own) for name, own in settings.items()}}
        for key in keys
        if len({cell(own[key]) for own in settings.values() if key in own}) > 1
    ]
    return [Table("Settings that differ", rows)] if rows else []
