"""Models that leave a store or enter one: exports that stand alone, and the checkpoints of SVPC's authors."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath

from raycipe.errors import UserError
from raycipe.formats.files import read_json
from raycipe.registry import exported
from raycipe.registry.model_files import BRIDGE_CARD, CARD, ModelCard, task_to_files
from raycipe.registry.registry import Registry
from raycipe.registry.version import Lineage, Version
from raycipe.reports.card import model_card
from raycipe.reports.trained import Trained
from raycipe.serving.bank import Sentences, carried_sentences, keep_sentences, own_dataset
from raycipe.serving.bridging import TransferConfig
from raycipe.serving.model import load
from raycipe.storage.location import Location, Place, locate
from raycipe.storage.store import Store, StoreLike, open_store
from raycipe.training.config import RunConfig
from raycipe.utils.versions import code_versions
from raycipe_models.catalog import is_built_in, task_paths, task_type
from raycipe_models.encoders.base import STATIC
from raycipe_models.encoders.frames import DEFAULT_FRAME_ENCODER
from raycipe_models.encoders.loading import WEIGHTLESS


@dataclass(frozen=True)
class Export:
    model: str
    path: str
    sentences: int
    """How many training sentences it holds, to read pictures with."""
    downloads: list[str]
    """The Hugging Face models that it fetches when it first needs them."""
    missing: list[str]
    """What another machine must be given besides the folder."""


def export_model(
    ref: str, out: Place, *, terms: str | None = None, sentences: bool = True, store: StoreLike = None
) -> Export:
    """Copy a version to a folder, with a model card. `terms` goes into the card.

    A model of text reads pictures through a sample of its training sentences, which go along unless told otherwise.
    """
    store = open_store(store)
    registry = Registry(store)
    version = registry.resolve(ref)
    card = ModelCard.read(registry.payload(version) / CARD)
    downloads, missing = _needs(version, card)
    carried = None
    if _needs_sentences(version, card, store):
        carried = _sentences(version, store) if sentences else None
        if carried:
            downloads.append(f"{DEFAULT_FRAME_ENCODER} (only for pictures and clips)")
        else:
            cause = f"its dataset {version.lineage.dataset} is not in this store" if sentences else "they were left out"
            missing.append(
                f"training sentences, which it needs only for pictures and clips: {cause}. "
                "`raycipe transfer --bank-data DATASET` takes them from another dataset"
            )
    count = len(carried.sentences) if carried else 0
    text = model_card(Trained.of_version(version, version.ref, store), count, downloads, missing, terms)
    exported.export_model(registry, version.ref, str(out), carried.to_files() if carried else {}, text)
    return Export(version.ref, str(out), count, downloads, missing)


def _needs_sentences(version: Version, card: ModelCard, store: Store) -> bool:
    if version.task not in task_paths() or card.config["streams"] != ["text"] or BRIDGE_CARD in version.files:
        return False
    return task_type(version.task).predicts == "next_step" and load(version.ref, store).task.reads_features


def _sentences(version: Version, store: Store) -> Sentences | None:
    dataset = own_dataset(version, store)
    return Sentences.sample(dataset, TransferConfig().bank_size) if dataset else carried_sentences(version, store)


def _needs(version: Version, card: ModelCard) -> tuple[list[str], list[str]]:
    downloads, missing = [], []
    pretrained = {name.removeprefix(STATIC): revision for name, revision in _pretrained(version, card)}
    for name, revision in pretrained.items():
        if PurePath(name).is_absolute():
            missing.append(f"the pretrained model in the folder {name}, at that same path")
        elif "/" in name or re.fullmatch("[0-9a-f]{40}", revision or ""):
            downloads.append(name)
        elif name not in WEIGHTLESS:
            missing.append(f"the package of the encoder {name}")
    for name, stream in card.assets["streams"].items():
        if name in card.config["streams"] and not stream.get("encoder"):
            missing.append(f"the extractor of its {name} features, {stream['width']} wide, which came as files")
    if file := version.lineage.versions.get("task_file"):
        missing.append(f"the code of its task: pass --task {PurePath(file).name} to each command")
    elif not is_built_in(version.task):
        missing.append(f"the package of its task, {version.task}")
    return downloads, missing


def _pretrained(version: Version, card: ModelCard) -> Iterator[tuple[str, str | None]]:
    for stream in [*card.config["streams"], *["video"] * (BRIDGE_CARD in version.files)]:
        if encoder := version.lineage.encoders.get(stream):
            yield encoder.name, encoder.revision
    if base := card.config.get("base"):
        yield base, card.assets.get("revision")


def import_model(
    source: Place,
    name: str | None = None,
    *,
    words: Place | None = None,
    verbs: Place | None = None,
    store: StoreLike = None,
) -> Version:
    """Register an exported folder, or a checkpoint that SVPC's own code saved, with its `words` and `verbs` files."""
    store, place = open_store(store), locate(source)
    if place.is_file():
        return _import_svpc(place, name, words, verbs, store)
    if not place.exists():
        raise UserError(f"there is no exported model or checkpoint at {place}")
    if words or verbs:
        raise UserError(f"{place} is a folder: --words and --verbs go with a .chkpt file of SVPC's own code")
    sentences = Sentences.find(place)
    version = exported.import_model(Registry(store), str(place), name)
    if sentences:
        keep_sentences(sentences, version, store)
    return version


def _import_svpc(file: Location, name: str | None, words: Place | None, verbs: Place | None, store: Store) -> Version:
    from raycipe_models.svpc.authors import AuthorsCheckpoint

    with file.local_file() as path, path.open("rb") as opened:
        checkpoint, sha256 = AuthorsCheckpoint.read(path, file), hashlib.file_digest(opened, "sha256").hexdigest()
    task = checkpoint.task(_vocabulary(words), _vocabulary(verbs))
    settings = {"preset": "paper", "seed": checkpoint.seed, "model": task.config.model_dump(mode="json")}
    lineage = Lineage(
        run="imported",
        step=0,
        config=RunConfig.load(overrides=settings, task=task.name).model_dump(mode="json"),
        dataset="unrecorded",
        data_fingerprint="",
        encoders={"video": None},
        parent=None,
        sweep=None,
        trial=None,
        versions=code_versions(),
    )
    return Registry(store).register(
        name or f"svpc-{task.config.variant}-authors",
        task_to_files(task),
        origin=f"svpc-checkpoint/{sha256}",
        task=task.name,
        synthetic=False,
        metrics={},
        score=None,
        lineage=lineage,
        imported_from=file.name,
    )


def _vocabulary(place: Place | None) -> list[str]:
    """From a JSON object that gives each word its row."""
    rows = read_json(locate(place)) if place else {}
    if not (isinstance(rows, dict) and all(type(row) is int for row in rows.values())):
        raise UserError(f"{place} is not a vocabulary: it must be a JSON object that gives each word its number")
    if sorted(rows.values()) != list(range(len(rows))):
        raise UserError(f"{place} must number its words from 0, with each number once")
    return sorted(rows, key=rows.__getitem__)
