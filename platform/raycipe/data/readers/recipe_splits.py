"""Which split a written recipe belongs to."""

import hashlib
import re
from collections.abc import Sequence

from raycipe.data.options import ReadOptions
from raycipe.errors import UserError

SPLIT_LABELS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "dev": "val",
    "test": "test",
    "testing": "test",
}
_NOT_A_WORD = re.compile(r"[\W_]+")


def given_split(label: str, where: str) -> str:
    if label.lower() not in SPLIT_LABELS:
        raise UserError(f"{where} has the unknown split {label[:40]!r}. Use train, val or test, or leave it blank")
    return SPLIT_LABELS[label.lower()]


def hashed_split(steps: Sequence[str], options: ReadOptions) -> str:
    """Copies of a recipe land together, whatever their title, letter case, punctuation or paragraphs."""
    text = _NOT_A_WORD.sub("", "".join(steps).casefold())
    draw = int.from_bytes(hashlib.blake2b(text.encode(), digest_size=6).digest(), "big") / 2**48
    # The two shares grow from opposite ends, so changing one leaves the other split as it was.
    if draw < options.test_share:
        return "test"
    return "val" if draw >= 1 - options.val_share else "train"
