"""Scoring during training, with the metrics of `evaluate`."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Self

from raycipe.data.dataset import Dataset, Piece
from raycipe.errors import UserError
from raycipe.evaluation.examples import Prediction
from raycipe.evaluation.floors import floor_systems
from raycipe.evaluation.meteor import Meteor
from raycipe.evaluation.names import MENTIONS, ORACLE, SENTENCE, protocol_of
from raycipe.evaluation.references import dataset_references
from raycipe.evaluation.scorer import Scorer, System
from raycipe.evaluation.spool import Spool

if TYPE_CHECKING:
    from raycipe_models.task import AnyTask


class ValidationScorer:
    """Kept for a whole run, so that the references are read and Java is started once.

    METEOR and the sentence averages are computed only if `metric`, which chooses the best checkpoint, is one.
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
    ) -> None:
        if not pieces:
            raise UserError(f"dataset {dataset.name} has no records to validate on: prepare it with a val split")
        protocol = protocol_of(type(task))
        self._references = dataset_references(dataset, pieces, protocol, seed=seed)
        self._references.verbs = verbs or self._references.verbs
        self._seed, self._samples = seed, 0
        with ExitStack() as stack:
            meteor = stack.enter_context(Meteor()) if metric.endswith("meteor") else None
            self._scorer = Scorer(
                self._references.videos, self._references.protocol(protocol), meteor, SENTENCE in metric
            )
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
        model = System.of(Spool(Prediction, predictions))
        self._samples = model.samples
        return self._scorer.metrics(self._scorer.tally({"model": model})["model"])

    def floors(self) -> dict[str, dict[str, float]]:
        """A floor's best of k has the k of the predictions that were last scored."""
        tallies = self._scorer.tally(floor_systems(self._references, self._samples, self._seed))
        return {name: self._scorer.metrics(floor) for name, floor in tallies.items()}
