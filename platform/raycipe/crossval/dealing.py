"""GEPSAN's split of a video dataset: folds of whole dishes, each dish's videos halved."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from raycipe.errors import UserError
from raycipe_models.seeds import derive_seed

FoldProtocol = Literal["zero-shot", "unseen", "seen"]
_VALIDATION_SHARE = 0.06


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
