"""GEPSAN's protocols. Each part is a dataset, run or evaluation of its own, so a second call goes on from the first."""

import dataclasses
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal, get_args

from raycipe.cluster.connection import connect
from raycipe.data.dataset import Dataset, load_dataset
from raycipe.data.options import PrepareConfig
from raycipe.data.preparation.prepare import resolve_dataset
from raycipe.data.resplit import resplit
from raycipe.errors import UserError
from raycipe.evaluation.evaluate import Generation, evaluate
from raycipe.evaluation.options import Scoring
from raycipe.evaluation.published import GEPSAN
from raycipe.evaluation.result import RESULT, SYNTHETIC_NOTE, Evaluation
from raycipe.serving.bridging import TransferConfig, reads_sentences
from raycipe.serving.model import Model, load
from raycipe.serving.zero_shot import zero_shot
from raycipe.storage.documents import digest
from raycipe.storage.store import Store, StoreLike, open_store
from raycipe.training.config import RunConfig
from raycipe.training.finetune import finetune, finetuning_config
from raycipe_models.records import SPLITS
from raycipe_models.seeds import derive_seed
from raycipe_models.task import ROLES

log = logging.getLogger(__name__)

FoldProtocol = Literal["zero-shot", "unseen", "seen"]
_VALIDATION_SHARE = 0.06

PROTOCOLS: tuple[FoldProtocol, ...] = get_args(FoldProtocol)
FOLDS = 4


@dataclass(frozen=True)
class Folds:
    halves: list[tuple[list[str], list[str]]]
    """For each fold, the ids of half A, which is always the test set, and of half B."""
    seed: int

    def splits(self, fold: int, seen: bool) -> dict[str, str]:
        """The authors choose their epoch on the test half. Here a slice of the training videos does that."""
        others = [id_ for index, (a, b) in enumerate(self.halves) if index != fold for id_ in a + b]
        tested, rest = self.halves[fold]
        training = sorted(others + rest * seen, key=lambda id_: derive_seed(self.seed, "validation", id_))
        held = max(1, round(_VALIDATION_SHARE * len(training)))
        named = {"val": training[:held], "train": training[held:], "test": tested}
        return {id_: split for split, ids in named.items() for id_ in ids}


def deal(dishes: Mapping[str, str], count: int, seed: int) -> Folds:
    """`dishes` maps a record's id to its dish."""
    videos = defaultdict(list)
    for id_ in sorted(dishes, key=lambda id_: derive_seed(seed, "half", id_)):
        videos[dishes[id_]].append(id_)
    if "" in videos:
        raise UserError(
            f"{len(videos[''])} of {len(dishes)} records name no dish (such as {videos[''][0]}). Prepare YouCook2 with "
            "its official annotations as a source, or give your step table a `dish` column"
        )
    if len(videos) < count:
        raise UserError(f"{count} folds need as many dishes, and the dataset has {len(videos)}")
    order = sorted(videos, key=lambda dish: derive_seed(seed, "dish", dish))
    own = [[videos[dish] for dish in order[fold::count]] for fold in range(count)]
    return Folds([([i for v in f for i in v[::2]], [i for v in f for i in v[1::2]]) for f in own], seed)


@dataclass(frozen=True)
class ProtocolScores:
    metrics: dict[str, float]
    """The plain mean over the folds."""
    floors: dict[str, dict[str, float]]
    paper: dict[str, float]
    """The paper's scores on YouCook2 for this task, stream and protocol, where it has any."""
    folds: list[dict[str, float]]
    evaluations: list[str]


@dataclass(frozen=True)
class FoldsResult:
    model: str
    dataset: str
    stream: str
    protocols: dict[str, ProtocolScores]
    ingredient_lists: str
    """Where the lists come from. It matters because a list made from a video's captions gives its steps away."""
    notes: list[str]


def folds(
    model: str,
    data: str,
    *,
    protocols: Sequence[FoldProtocol] = (),
    file: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    transfer: TransferConfig | None = None,
    scoring: Scoring | None = None,
    store: StoreLike = None,
) -> FoldsResult:
    """Fine-tune and test `model` on four folds of dishes. `file` and `overrides` are as for `finetuning_config`."""
    store, scoring, transfer = open_store(store), scoring or Scoring(), transfer or TransferConfig()
    protocols = [protocols] if isinstance(protocols, str) else protocols  # type: ignore[list-item]
    if unknown := set(protocols) - set(PROTOCOLS):
        raise UserError(f"unknown protocol {min(unknown)!r}; choose from: {', '.join(PROTOCOLS)}")
    parent = load(model, store)
    if parent.task.predicts != "next_step":
        raise UserError(f"{parent.ref} {ROLES[parent.task.predicts]}, and these protocols are for next-step models")
    config = finetuning_config(parent.ref, file, {**(overrides or {}), "data.source": data}, store)
    with connect() if config.cluster.workers else nullcontext():
        dataset = resolve_dataset(data, store, PrepareConfig(workers=None if config.cluster.workers else 0))
        study = _Study(parent, dataset, config, transfer, scoring, store)
        scores: dict[str, ProtocolScores] = {}
        notes = []
        if parent.version.lineage.data_fingerprint == study.dataset.manifest.fingerprint:
            notes.append(f"{parent.ref} was trained on this dataset, test halves included: these scores are too high.")
            log.warning("warning: %s", notes[-1])
        for protocol in protocols or PROTOCOLS:
            try:
                scores[protocol] = study.scores(protocol)
            except UserError as error:
                if protocols or protocol != "zero-shot":
                    raise
                notes.append(f"No zero-shot row: {error}")
    if study.dataset.manifest.synthetic or parent.synthetic:
        notes.append(SYNTHETIC_NOTE)
    return FoldsResult(parent.ref, study.dataset.name, study.stream, scores, study.ingredient_lists, notes)


class _Study:
    def __init__(
        self,
        parent: Model,
        dataset: Dataset,
        config: RunConfig,
        transfer: TransferConfig,
        scoring: Scoring,
        store: Store,
    ) -> None:
        self.parent, self.dataset, self.config, self.store = parent, dataset, config, store
        self.transfer, self.scoring = transfer, scoring
        self.generation = Generation(
            streams=config.model.streams,
            workers=None if config.cluster.workers else 0,
            gpus_per_worker=config.cluster.gpus_per_worker,
        )
        self.stream = next(iter(config.model.streams), "text")
        pieces = [piece for split in SPLITS for piece in dataset.pieces(split)]
        records = [row for piece in pieces for row in piece.read().select(["id", "dish", "ingredients"]).to_pylist()]
        self.folds = deal({row["id"]: row["dish"] for row in records}, FOLDS, scoring.seed)
        listed = sum(bool(row["ingredients"]) for row in records)
        sources = ", ".join(source.rpartition("/")[2] for source in dataset.manifest.sources)
        self.ingredient_lists = f"{listed} of {len(records)} records have one, from {sources}" if listed else "none"
        self.prefix = config.name or f"folds-{digest([config.fixed_settings(), dataset.manifest.fingerprint])[:8]}"

    def scores(self, protocol: FoldProtocol) -> ProtocolScores:
        results = [self._evaluation(protocol, fold) for fold in range(FOLDS)]
        return ProtocolScores(
            metrics=_mean([result.metrics for result in results]),
            floors={name: _mean([result.floors.get(name, {}) for result in results]) for name in results[0].floors},
            paper=GEPSAN.get(f"youcook2 {self.stream} {protocol}", {}).get(self.parent.task.name, {}),
            folds=[result.metrics for result in results],
            evaluations=[result.name for result in results],
        )

    def _evaluation(self, protocol: FoldProtocol, fold: int) -> Evaluation:
        log.info("Protocol %s, fold %d of %d", protocol, fold + 1, FOLDS)
        kind = "seen" if protocol == "seen" else "unseen"
        label = f"{self.dataset.name[:60]}-{self.dataset.manifest.fingerprint[:8]}-seed{self.scoring.seed}"
        splits = self.folds.splits(fold, seen=kind == "seen")
        data = resplit(self.dataset, f"{label}-{kind}-{fold + 1}", splits, self.store).name
        name = f"{self.prefix}-seed{self.scoring.seed}-{protocol}-{fold + 1}"
        model = self._model(protocol, name, data)
        name += "-" + digest([model, data, self.stream, repr(dataclasses.asdict(self.scoring))])[:6]
        if (done := self.store.folder("evaluation", name) / RESULT).is_file():
            return Evaluation.read(done)
        return evaluate(model, data, name=name, generation=self.generation, scoring=self.scoring, store=self.store)

    def _model(self, protocol: FoldProtocol, name: str, data: str) -> str:
        if protocol != "zero-shot":
            config = self.config.override({"name": name, "register": self.prefix, "data.source": data})
            return finetune(config, self.store).model
        if self.stream == "video" and reads_sentences(self.parent):
            transfer = self.transfer
            bank = load_dataset(transfer.bank_data, self.store) if transfer.bank_data else None
            if bank and bank.manifest.fingerprint == self.dataset.manifest.fingerprint:
                # The dataset's own training split holds this fold's test sentences.
                transfer = transfer.model_copy(update={"bank_data": data})
            return zero_shot(self.parent.ref, data, transfer, register=self.prefix, store=self.store).ref
        return self.parent.ref


def _mean(scores: Sequence[Mapping[str, float]]) -> dict[str, float]:
    return {name: fmean(each[name] for each in scores) for name in scores[0] if all(name in each for each in scores)}
