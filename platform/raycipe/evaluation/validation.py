"""Scoring during training, with the metrics of `evaluate`."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Protocol, Self, TypeVar

from raycipe.data.dataset import Dataset, Piece
from raycipe.errors import UserError
from raycipe.evaluation.dense import DenseScorer
from raycipe.evaluation.examples import ById, Prediction
from raycipe.evaluation.floors import floor_systems
from raycipe.evaluation.meteor import Meteor
from raycipe.evaluation.metric_names import MENTIONS, ORACLE, SENTENCE, protocol_of
from raycipe.evaluation.references import dataset_references
from raycipe.evaluation.scorer import Scorer, System, added_up

if TYPE_CHECKING:
    from raycipe_models.task import AnyTask

T = TypeVar("T")


class Workers(Protocol):
    @property
    def rank(self) -> int: ...

    @property
    def size(self) -> int: ...

    def gather(self, value: T) -> list[T]: ...


class ValidationScorer:
    """Kept for a whole run, so that the references are read and Java is started once.

    METEOR and the sentence averages are computed only if `metric`, which chooses the best checkpoint, is one.
    With `workers`, each scores a part of the records, so all must make the same calls.
    """

    def __init__(
        self,
        dataset: Dataset,
        pieces: Sequence[Piece],
        task: "AnyTask",
        *,
        metric: str,
        verbs: Sequence[str] = (),
        seed: int = 0,
        workers: Workers | None = None,
    ) -> None:
        if not pieces:
            raise UserError(f"dataset {dataset.name} has no records to validate on: prepare it with a val split")
        protocol = protocol_of(type(task))
        self._references = dataset_references(
            dataset, pieces, protocol, seed=seed, only_transcribed=protocol == "dense"
        )
        self._references.verbs = verbs or self._references.verbs
        self._protocol, self._seed, self._samples, self._workers = protocol, seed, 0, workers
        self._scorer: Scorer | DenseScorer
        with ExitStack() as stack:
            meteor = stack.enter_context(Meteor()) if metric.endswith("meteor") else None
            videos = self._references.videos
            if protocol == "dense":
                self._scorer = DenseScorer(videos, None, captions=False)
            else:
                self._scorer = Scorer(videos, self._references.protocol(protocol), meteor, SENTENCE in metric)
            plain = metric.removeprefix(ORACLE)
            if plain in MENTIONS[protocol] and plain not in self.score([]):
                raise UserError(
                    f"{metric} cannot choose a checkpoint: the validation sentences name none of the listed "
                    "ingredients or verbs. Choose another metric, such as bleu4"
                )
            self._open = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def score(self, predictions: Iterable[Prediction]) -> dict[str, float]:
        """In any order. With samples, there are `oracle_` metrics too."""
        model = System.of(ById(predictions))
        self._samples = model.samples
        return self._metrics({"model": model})["model"]

    def floors(self) -> dict[str, dict[str, float]]:
        """A floor's best of k has the k of the predictions that were last scored."""
        return self._metrics(floor_systems(self._references, self._protocol, self._samples, self._seed))

    def _metrics(self, systems: Mapping[str, System]) -> dict[str, dict[str, float]]:
        if workers := self._workers:
            tallies = added_up(workers.gather(self._scorer.tally(systems, workers.rank, workers.size)))
        else:
            tallies = self._scorer.tally(systems)
        return {name: self._scorer.metrics(each) for name, each in tallies.items()}
