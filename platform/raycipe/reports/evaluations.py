"""The stored evaluations of some models, sorted into those that may share a column."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from raycipe.data.dataset import Dataset
from raycipe.evaluation.assessment import DEFAULT_LISTS
from raycipe.evaluation.evaluate import Generation, evaluate
from raycipe.evaluation.options import Scoring
from raycipe.evaluation.result import RESULT, Evaluation
from raycipe.registry.exported import RECORD
from raycipe.reports.trained import Trained
from raycipe.runs.best import RUN_PREFIX
from raycipe.storage.documents import digest, passing_over_damage
from raycipe.storage.location import locate
from raycipe.storage.store import Store

log = logging.getLogger(__name__)

_WAYS = {
    "ranked": "ranked candidates",
    "other_video": "another record's features (a control)",
    "approximate": "approximate decoding",
    "no_ingredients": "no ingredient lists",
}
_UNDERSTOOD = {
    *("protocol", "names", "dataset_fingerprint", "reference_sentences", "limit", "seed", "shuffle_ingredients"),
    *("streams", "beam", "samples", "transfer", "sentence_average", "resamples", "several_references"),
    *_WAYS,
    *DEFAULT_LISTS,
}


def stored_evaluations(models: Sequence[Trained], store: Store) -> list[Evaluation]:
    """Oldest first."""
    found = []
    for name in store.names("evaluation"):
        if (file := store.folder("evaluation", name) / RESULT).is_file():
            with passing_over_damage():
                evaluation = Evaluation.read(file)
                refs = dict.fromkeys(model.ref for model in models if _is_of(evaluation, model))
                found += [evaluation.model_copy(update={"model": ref}) for ref in refs]
    return sorted(found, key=lambda each: each.created)


def _is_of(evaluation: Evaluation, model: Trained) -> bool:
    """Whether the evaluation is of this model. An export is matched by checksum, since it may be moved or replaced."""
    if not (model.ref and model.version):
        return False
    is_exported, same_place = "/" in model.ref, evaluation.model == model.ref
    if evaluation.model_sha256:
        is_of_run = evaluation.model == RUN_PREFIX + model.version.lineage.run
        return evaluation.model_sha256 == model.version.checksum and (same_place or is_exported or is_of_run)
    if not (same_place and is_exported):
        return same_place
    exported = next((locate(model.ref) / RECORD).files()).modified
    is_later = datetime.fromisoformat(evaluation.created).timestamp() >= int(exported)
    if is_later:
        log.warning("warning: the evaluation %s has no checksum, and is taken by its path and time", evaluation.name)
    return is_later


def evaluations_on(
    dataset: Dataset, split: str, models: Sequence[Trained], store: Store, meteor: bool
) -> list[Evaluation]:
    """The evaluations on this split. A model without one at default settings is evaluated now, in this process."""
    evaluations = [
        each
        for each in stored_evaluations(models, store)
        if (each.settings["dataset_fingerprint"], each.split) == (dataset.manifest.fingerprint, split)
    ]
    for model in models:
        if model.ref and not any(_is_plain(each, model) for each in evaluations):
            log.info("Evaluating %s on the %s split of %s", model.ref, split, dataset.name)
            here, scoring = Generation(workers=0), Scoring(meteor=meteor)
            evaluations.append(
                evaluate(model.ref, str(dataset.root), split=split, generation=here, scoring=scoring, store=store)
            )
    return evaluations


def _is_plain(evaluation: Evaluation, model: Trained) -> bool:
    settings = evaluation.settings
    own_input = (settings["streams"], settings["beam"]) == (
        model.config["model"]["streams"],
        model.config["validation"]["beam"],
    )
    unusual = departures(evaluation) or ways(evaluation)
    return evaluation.model == model.ref and own_input and bool(evaluation.intervals) and not unusual


def ways(evaluation: Evaluation) -> list[str]:
    """How the model was run, where that is not the default. Such scores still compare."""
    method = evaluation.settings.get("transfer")
    return [f"transfer by {method}"] * bool(method) + [
        text for key, text in _WAYS.items() if evaluation.settings.get(key)
    ]


def departures(evaluation: Evaluation) -> list[str]:
    """How it was scored, where that is not the default."""
    settings, found = evaluation.settings, []
    if settings["limit"]:
        found.append(f"a subset drawn with seed {settings['seed']}")
    if settings["shuffle_ingredients"]:
        found.append("shuffled ingredients")
    if settings["reference_sentences"] != "raw":
        found.append(f"references in the vocabulary of {evaluation.model}")
    for key, default in DEFAULT_LISTS.items():
        if (source := settings.get(key, {}).get("source", default)) != default:
            found.append(f"the {key.replace('_', ' ')} {source}")
    # Any other setting that is on may change what is measured, and so is enough for a table of its own.
    others = {key.replace("_", " "): value for key, value in settings.items() if value and key not in _UNDERSTOOD}
    return found + [key if value is True else f"{key} {value}" for key, value in others.items()]


def basis_of(evaluation: Evaluation) -> str:
    """A digest of all that changes what a score means."""
    settings = evaluation.settings
    data = [settings["dataset_fingerprint"], evaluation.split, evaluation.examples]
    lists = [settings.get(key, {}).get("sha256") for key in DEFAULT_LISTS]
    return digest([data, evaluation.protocol, lists, departures(evaluation)])


def comparable_groups(evaluations: Sequence[Evaluation]) -> list[list[Evaluation]]:
    """By their basis. Of one model's like evaluations, the newest with intervals stays."""
    groups: dict[str, dict[str, Evaluation]] = defaultdict(dict)
    for each in sorted(evaluations, key=lambda each: bool(each.intervals)):
        settings = each.settings
        row = [each.model, settings["streams"], settings["beam"], settings["samples"], ways(each)]
        groups[basis_of(each)][digest(row)] = each
    return sorted((list(group.values()) for group in groups.values()), key=lambda group: -len(group))
