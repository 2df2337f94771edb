"""The model card of an export: its data, terms, scores and limits, as Markdown."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import PurePath

from raycipe.data.dataset import Dataset
from raycipe.errors import UserError
from raycipe.evaluation.metric_names import HEADLINE_METRICS
from raycipe.reports.comparison import evaluation_sections
from raycipe.reports.evaluations import stored_evaluations
from raycipe.reports.exports import as_markdown
from raycipe.reports.exports import markdown_text as text
from raycipe.reports.tables import Row, Table, floor_rows, scores
from raycipe.reports.trained import Trained
from raycipe_models.records import SPLITS

_KNOWN_TERMS = {
    r"recipe1m|layer1": "Recipe1M+ is offered for non-commercial research only.",
    r"recipe.?nlg": "RecipeNLG is offered for non-commercial research only.",
    r"youcook|yc2": "Treat YouCook2 as non-commercial (CC BY-NC-SA 4.0). Its footage belongs to the uploaders.",
    r"captain.?cook": "CaptainCook4D is under Apache-2.0.",
}
_WRITES = {
    "step": "proposes the next step of a recipe",
    "paragraph": "describes the steps of a cooking video",
    "dense": "finds the steps of a cooking video",
}


def model_card(
    model: Trained, sentences: int, downloads: Sequence[str], missing: Sequence[str], terms: str | None
) -> str:
    """`sentences` is the number of training sentences in the export."""
    dataset = None
    with suppress(UserError):
        dataset = model.own_dataset()
    sections = {
        "Use": _use(downloads, missing),
        "Data": _data(model, dataset),
        "Terms": _terms(model, dataset, sentences, terms),
        "Scores": _scores(model),
        "Limits": ["\n".join(f"- {limit}" for limit in _limits(model))],
    }
    inputs = f" It reads: {text(streams)}." if (streams := model.describe_input()) else ""
    blocks = [f"# {text(model.name)}", f"This {text(model.kind)} model {_WRITES[model.protocol]}.{inputs}"]
    for title, paragraphs in sections.items():
        blocks += [f"## {title}", *paragraphs]
    return "\n\n".join(blocks) + "\n"


def _use(downloads: Sequence[str], missing: Sequence[str]) -> Iterator[str]:
    yield "Give this folder's path to `raycipe.load` or to `--model`, or register it with `raycipe models import`."
    if downloads:
        yield f"It downloads these from Hugging Face, under their own terms: {text(', '.join(downloads))}."
    if missing:
        yield "This folder does not hold:"
        yield "\n".join(f"- {text(each.replace('`', ''))}" for each in missing)


def _data(model: Trained, dataset: Dataset | None) -> Iterator[str]:
    assert model.version is not None
    if not model.fingerprint:
        yield f"It was made from {text(model.version.imported_from or 'a file')}, which does not name its data."
        return
    yield f"It was trained for {model.step:,} steps on the dataset {text(model.dataset)} ({model.fingerprint[:12]})."
    if dataset:
        sizes = ", ".join(f"{dataset.size(split):,} {split}" for split in SPLITS)
        yield f"That has {sizes} records, from: {text(', '.join(_sources(dataset)))}."
    if subset := model.config["data"].get("subset"):
        yield f"Only {subset:,} of the training records were used."
    if parent := model.version.lineage.parent:
        yield f"It started from {text(PurePath(parent).name)}, whose data and terms apply too."


def _sources(dataset: Dataset) -> list[str]:
    """Without their folders, which would tell of the owner's machine."""
    return [PurePath(source).name for source in dataset.manifest.sources]


def _terms(model: Trained, dataset: Dataset | None, sentences: int, terms: str | None) -> Iterator[str]:
    yield text(terms) if terms else "Whoever exported this model stated no terms. Those of its data apply."
    names = " ".join([model.dataset, *(dataset.manifest.sources if dataset else [])]).lower()
    if known := [said for pattern, said in _KNOWN_TERMS.items() if re.search(pattern, names)]:
        yield "To judge by the names of its sources, the following applies. " + " ".join(known)
    if sentences:
        yield f"`bank.json` holds {sentences:,} of the training sentences, word for word."


def _scores(model: Trained) -> list[str]:
    evaluations = stored_evaluations([model], model.store)
    tables = [section.tables[0] for section in evaluation_sections([model], evaluations)]
    if model.metrics:
        names = [name for name in model.metrics if name in HEADLINE_METRICS] or list(model.metrics)
        row: Row = {"System": model.name, **scores(model.metrics, names)}
        note = "These records chose the checkpoint, so the scores flatter it."
        tables.append(
            Table(f"{model.dataset}, validation during training", [row], note, floor_rows(model.floors, names))
        )
    unscored = [] if evaluations else ["No evaluation on test data was stored when it was exported."]
    return [*unscored, *([as_markdown(tables, level=3).strip()] if tables else [])]


def _limits(model: Trained) -> Iterator[str]:
    if model.synthetic:
        yield "It was trained on synthetic recipes. Neither it nor its scores say anything about real cooking."
    yield "It can name ingredients and actions that are not there. Do not rely on it for allergies or food safety."
    yield "It handles English only, and knows only dishes like those of its data."
    yield "Its scores measure the overlap of words with one reference, for one seed, and not whether a step is right."
