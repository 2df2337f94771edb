"""Which split a record belongs to: by what it states, by the name of its file or folder, or by its id."""

import hashlib
import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from raycipe.data.manifest import Tally
from raycipe.data.options import ReadOptions
from raycipe.errors import UserError
from raycipe.storage.location import Location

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

log = logging.getLogger(__name__)

_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*")
_PLACE = re.compile(r"test[\W_]*kitchens?", re.IGNORECASE)
_SHARD = re.compile(r"-\d+-of-\d+(-[0-9a-f]+)?$")
"""As Hugging Face names them."""
_ENDING = re.compile(r"\.\w+(\.gz)?$", re.IGNORECASE)
_PLAIN_WORD = re.compile(
    r"(of|v|part|shard|chunk|fold|set|split|data|dataset|file|copy|recipe|step|video|caption|annotation|label|para)s?"
)
"""These say nothing of the contents, so they may follow the split."""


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


class _Mention(NamedTuple):
    split: str
    before: tuple[str, ...]
    after: tuple[str, ...]


class SplitNames:
    """Tells a file's split from its name or folder.

    A word such as `val` counts if it ends the name, or if another name has another split after the same words.
    """

    def __init__(self, files: Sequence[Location], sources: Sequence[Location] = ()) -> None:
        """Folders count below `sources`. A source folder's own name counts only beside one of another split."""
        self.used = Tally()
        """The files whose records got a split from here, by split."""
        self._told: set[Location] = set()
        self._folders = set(sources).difference(files)
        self._mentions = {file: found for file in files if (found := list(self._mentions_of(file)))}
        self._rivals: dict[object, set[str]] = defaultdict(set)
        for mentions in self._mentions.values():
            for mention, alone in mentions:
                self._rivals[mention.before, alone].add(mention.split)

    def _mentions_of(self, file: Location) -> Iterator[tuple[_Mention, bool]]:
        """The split words in the file's name and then its folders', each with whether it counts by itself."""
        parts = file.uri.split("/")
        prefixes = ((count, type(file)("/".join(parts[:count]))) for count in range(1, len(parts)))
        top = next((count for count, folder in prefixes if folder in self._folders), None)
        names = [(_SHARD.sub("", _ENDING.sub("", file.name)), True)]
        if top:
            names += [*((name, True) for name in reversed(parts[top:-1])), (parts[top - 1], False)]
        return ((mention, alone) for name, alone in names if (mention := _mention(name)))

    def of(self, file: Location, anywhere: bool = False) -> str | None:
        """With `anywhere`, any words may follow the split."""
        for mention, alone in self._mentions.get(file, ()):
            is_last = anywhere or all(map(_PLAIN_WORD.fullmatch, mention.after))
            if (alone and is_last) or len(self._rivals[mention.before, alone]) > 1:
                return mention.split
        return None

    def tell(self, file: Location, split: str | None) -> None:
        """Note that a record of this file, having no split of its own, got this one by name, or none."""
        if file in self._told:
            return
        self._told.add(file)
        if split:
            self.used.add(split, str(file))
            if self.used.counts[split] == 1:
                log.info("Taking %s as %s, by its name or folder", file, split)
        elif (passed := next((each for each, alone in self._mentions.get(file, ()) if alone), None)) and (
            passed.split != "train"
        ):
            log.info("%s is not taken as %s. If it is, end its name with _%s", file, passed.split, passed.split)


def _mention(name: str) -> _Mention | None:
    """None unless the name has words of just one split."""
    words = tuple(word.lower() for word in _WORD.findall(_PLACE.sub("", name)))
    places = [place for place, word in enumerate(words) if word in SPLIT_LABELS]
    if len({SPLIT_LABELS[words[place]] for place in places}) != 1:
        return None
    return _Mention(SPLIT_LABELS[words[places[-1]]], words[: places[-1]], words[places[-1] + 1 :])
