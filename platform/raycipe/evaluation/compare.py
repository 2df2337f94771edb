"""Scoring groups of models, each group one config on several seeds, and testing the groups against the first."""

import dataclasses
import hashlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from statistics import fmean, stdev

from pydantic import BaseModel

from raycipe.cluster.connection import connect
from raycipe.data.dataset import Dataset
from raycipe.errors import Damaged, UserError
from raycipe.evaluation.evaluate import Generation, dataset_for, evaluate
from raycipe.evaluation.metric_names import DISTINCT, ORACLE
from raycipe.evaluation.options import Scoring
from raycipe.evaluation.result import RESAMPLES, RESULT, SYNTHETIC_NOTE, Difference, Evaluation, Metrics, Resamples
from raycipe.evaluation.seeds import Seeds, difference_over_seeds
from raycipe.registry.version import Version
from raycipe.runs.best import RUN_PREFIX, run_meant
from raycipe.runs.run import Run
from raycipe.serving.model import check_unchanged, find_model
from raycipe.serving.untuned import untuned_name
from raycipe.storage.configs import flatten
from raycipe.storage.documents import digest, passing_over_damage
from raycipe.storage.location import Location, NotFound, locate
from raycipe.storage.store import Store, StoreLike, is_name, open_store
from raycipe.utils.versions import code_versions
from raycipe_models.catalog import task_type

log = logging.getLogger(__name__)

Groups = str | Sequence[str] | Mapping[str, str | Sequence[str]]
_Members = dict[str, Version]

_LEAST_RESAMPLES = 100
_ENDED = ("finished", "stopped_early")
_SAME_IN_A_GROUP = ("task", "model", "optim", "parent")


class GroupScores(BaseModel):
    name: str
    models: list[str]
    evaluations: list[str]
    scores: dict[str, list[float]]
    """By metric, in the order of `models`."""
    mean: Metrics
    deviation: Metrics
    """The sample standard deviation; empty for one model."""
    differences: dict[str, Difference]
    """This group's mean minus the first group's. Without an interval or p-value if either has one model."""


class GroupComparison(BaseModel):
    dataset: str
    split: str
    protocol: str
    videos: int
    synthetic: bool
    groups: list[GroupScores]
    notes: list[str]
    warnings: list[str]


def compare(
    groups: Groups,
    data: str | None = None,
    *,
    split: str = "test",
    generation: Generation | None = None,
    scoring: Scoring | None = None,
    store: StoreLike = None,
) -> GroupComparison:
    """A group is the name given with `--seeds`, or `LABEL=REF,REF,...`. A mapping gives each label its models.

    Without `data`, it is the dataset that they were trained on. A repeated comparison evaluates only what is new.
    """
    store, generation, scoring = open_store(store), generation or Generation(), scoring or Scoring()
    if scoring.resamples < _LEAST_RESAMPLES:
        raise UserError(f"the test needs the bootstrap: give --resamples at least {_LEAST_RESAMPLES}")
    members = {label: _members(label, refs, store) for label, refs in _labelled(groups, store).items()}
    versions = [version for group in members.values() for version in group.values()]
    if len({task_type(version.task).predicts for version in versions}) > 1:
        raise UserError("these models write different things, such as captions and next steps: compare one kind")
    warnings = [text for label, group in members.items() for text in _doubts(label, group, store)]
    for warning in warnings:
        log.warning("warning: %s", warning)

    with ExitStack() as stack:
        dataset = dataset_for(data, store, generation) if data else _own_dataset(versions, store)

        def scored(ref: str, version: Version) -> Evaluation:
            name = _evaluation_name(version, dataset, split, generation, scoring)
            if earlier := _reusable(store.folder("evaluation", name), version):
                return earlier
            if generation.workers != 0:
                stack.enter_context(connect())  # one cluster for all of them
            log.info("Evaluating %s on the %s split of %s", ref, split, dataset.name)
            place = str(dataset.root)
            made = evaluate(ref, place, split=split, name=name, generation=generation, scoring=scoring, store=store)
            check_unchanged(ref, version.checksum, made.model_sha256)
            return made

        found = {label: [scored(*each) for each in group.items()] for label, group in members.items()}

    baseline, summaries = next(iter(found.values())), []
    for label, group in found.items():
        scores = {name: [each.metrics[name] for each in group] for name in _shared_metrics(group)}
        summaries.append(
            GroupScores(
                name=label,
                models=list(members[label]),
                evaluations=[each.name for each in group],
                scores=scores,
                mean={name: fmean(values) for name, values in scores.items()},
                deviation={name: stdev(values) for name, values in scores.items() if len(values) > 1},
                differences={} if group is baseline else group_differences(group, baseline, store),
            )
        )
    synthetic = any(each.synthetic for group in found.values() for each in group)
    return GroupComparison(
        dataset=dataset.name,
        split=split,
        protocol=baseline[0].protocol,
        videos=baseline[0].videos,
        synthetic=synthetic,
        groups=summaries,
        notes=list(_notes(summaries, synthetic)),
        warnings=[*warnings, *dict.fromkeys(text for group in found.values() for e in group for text in e.warnings)],
    )


def _reusable(folder: Location, version: Version) -> Evaluation | None:
    """An earlier comparison's evaluation. One that is damaged or of other weights is cleared, to be made again."""
    if not (folder / RESULT).is_file():
        return None
    with suppress(Damaged, NotFound):
        evaluation = Evaluation.read(folder / RESULT, strict=True)
        if evaluation.intervals:
            Resamples.read(folder / RESAMPLES)
        if evaluation.model_sha256 == version.checksum:
            return evaluation
    log.warning("warning: the evaluation %s is damaged or outdated, and is made again", folder.name)
    (folder / RESULT).delete()
    return None


def group_differences(one: Sequence[Evaluation], other: Sequence[Evaluation], store: Store) -> dict[str, Difference]:
    """Of evaluations on the same records. They are tested if each side has several, all with the same resamples."""
    both, draws = [*one, *other], {}
    if min(len(one), len(other)) > 1 and len({(e.settings["seed"], e.settings["resamples"]) for e in both}) == 1:
        with suppress(NotFound), passing_over_damage():  # earlier releases kept none
            draws = {e.name: Resamples.read(store.folder("evaluation", e.name) / RESAMPLES).metrics for e in both}

    def difference(name: str) -> Difference:
        ours, theirs = ([each.metrics[name] for each in group] for group in (one, other))
        if not (draws and all(len(own.get(name, ())) > 1 for own in draws.values())):
            return Difference(value=fmean(ours) - fmean(theirs))
        return difference_over_seeds(
            Seeds.of(ours, [draws[each.name][name] for each in one]),
            Seeds.of(theirs, [draws[each.name][name] for each in other]),
        )

    return {name: difference(name) for name in _shared_metrics(both)}


def _shared_metrics(evaluations: Sequence[Evaluation]) -> list[str]:
    same_k = len({each.settings["samples"] for each in evaluations}) == 1
    names = (name for name in evaluations[0].metrics if same_k or not name.startswith((ORACLE, DISTINCT)))
    return [name for name in names if all(name in each.metrics for each in evaluations)]


def _labelled(groups: Groups, store: Store) -> dict[str, list[str]]:
    pairs: list[tuple[str, str | Sequence[str]]]
    if isinstance(groups, Mapping):
        pairs = list(groups.items())
    else:
        texts = [groups] if isinstance(groups, str) else groups
        pairs = [(text.partition("=")[0], text.partition("=")[2] or text) for text in texts]
    if not pairs or len(dict(pairs)) < len(pairs):
        raise UserError("name one or more groups, and each only once")

    def expanded(ref: str) -> list[str]:
        runs = Run.of_group(ref, store) if is_name(ref) else []
        return [RUN_PREFIX + run.name for run in runs] or [ref]

    split = {label: refs.split(",") if isinstance(refs, str) else refs for label, refs in pairs}
    return {label: [each for ref in refs for each in expanded(ref.strip())] for label, refs in split.items()}


def _members(label: str, refs: Sequence[str], store: Store) -> _Members:
    if untrained := next(filter(untuned_name, refs), None):
        raise UserError(f"{untrained} was not trained here and has no seeds: use `raycipe evaluate --against`")
    members = {ref: version for ref, version, _ in (find_model(ref, store) for ref in refs)}
    if not refs or len({version.checksum for version in members.values()}) < len(refs):
        raise UserError(f"the group {label} must name one or more models, each only once and each of its own seed")
    return members


def _doubts(label: str, members: _Members, store: Store) -> Iterator[str]:
    settings = [
        flatten({key: version.lineage.config.get(key) for key in _SAME_IN_A_GROUP})
        | {"data": version.lineage.data_fingerprint}
        for version in members.values()
    ]
    if keys := sorted({key for own in settings for key in own if any(own[key] != s.get(key) for s in settings)}):
        yield f"the models of {label} differ in more than their seed: {', '.join(keys[:5])}"
    seeds = [version.lineage.config.get("seed") for version in members.values()]
    if len(set(seeds)) < len(seeds):
        yield f"some models of {label} have the same seed, so its deviation and p-values are too small"
    for ref in members:
        if ref.startswith(RUN_PREFIX) and (run := run_meant(ref, store)) and (state := run.state()) not in _ENDED:
            yield f"{run.name} has not finished ({state}), and its best checkpoint so far is scored"


def _own_dataset(versions: Sequence[Version], store: Store) -> Dataset:
    dataset = Dataset.find(versions[0].lineage.dataset, store)
    if dataset is None or {version.lineage.data_fingerprint for version in versions} != {dataset.manifest.fingerprint}:
        raise UserError(f"these models were not all trained on one dataset of {store}: choose one with --data")
    return dataset


def _evaluation_name(version: Version, dataset: Dataset, split: str, generation: Generation, scoring: Scoring) -> str:
    """From all that decides the scores."""
    how = dataclasses.replace(generation, workers=None, gpus_per_worker=None, batch_size=1)
    lists = {key: getattr(scoring, key) for key in ("verbs", "ingredient_list")}
    contents = {key: file and hashlib.sha256(locate(file).read_bytes()).hexdigest() for key, file in lists.items()}
    model = [version.checksum, version.lineage.config["validation"]["beam"], code_versions()["source_sha256"]]
    return "compare-" + digest([model, dataset.manifest.fingerprint, split, vars(how), vars(scoring) | contents])[:16]


def _notes(groups: Sequence[GroupScores], synthetic: bool) -> Iterator[str]:
    if len(groups) > 1:
        if single := ", ".join(group.name for group in groups if len(group.models) == 1):
            yield f"One model says nothing of the spread between seeds, so there is no test for {single}."
        if any(each.p_value is not None for group in groups for each in group.differences.values()):
            yield (
                "Intervals and p-values cover both the choice of seeds and the choice of records. They are not "
                "corrected for the number of metrics or groups, so choose the metric before you look."
            )
    if synthetic:
        yield SYNTHETIC_NOTE
