"""References from annotation files, which may hold several splits."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from raycipe.data.readers.annotations import Annotations
from raycipe.data.readers.splits import SplitNames
from raycipe.data.readers.videos import read_annotation_file
from raycipe.data.readers.youcook2 import lists_steps, read_ingredient_annotations, read_official
from raycipe.errors import UserError
from raycipe.evaluation import ptb
from raycipe.evaluation.examples import ById, Reference, all_times
from raycipe.evaluation.references import BANK_SIZE, References
from raycipe.formats.files import suffix
from raycipe.formats.json_stream import Outline, json_records, outline
from raycipe.storage.location import Location
from raycipe_models.corpus import Counts
from raycipe_models.records import SPLITS, Procedure
from raycipe_models.seeds import derive_seed


class AnnotationFiles:
    """Videos of no stated split form one that is named after their file, or after an earlier file with such videos.

    The file that is named `apart` is a split by itself. Of several versions of a video, the first given leads.
    """

    def __init__(self, files: Sequence[Location], apart: str | None = None) -> None:
        self._splits: dict[str, ById[Reference]] = defaultdict(ById[Reference])
        self._ingredients: set[str] = set()
        self._with_steps: set[str] = set()
        names = SplitNames(files)
        for file in files:
            unnamed = file.name if file.name == apart else self._shared_split(file, apart) or file.name
            for part in _parts(file):
                named = None if file.name == apart else part.named_split(names)
                for video in part.videos:
                    self._add(video, video.split or named or unnamed)
        if not self._splits:
            raise UserError(f"{', '.join(map(str, files))} holds no videos")

    def _shared_split(self, file: Location, apart: str | None) -> str | None:
        earlier = [split for split in self._splits if split not in (*SPLITS, apart)]
        ids = (video.id for part in _parts(file) for video in part.videos) if earlier else ()
        return next((split for id_ in ids for split in earlier if id_ in self._splits[split]), None)

    def _add(self, video: Procedure, split: str) -> None:
        self._ingredients.update(video.ingredients)
        times = all_times((step.start, step.end) for step in video.steps)
        if times:
            self._with_steps.add(split)
        new = Reference(
            video.id, [step.sentence for step in video.steps], video.ingredients, times, duration=video.duration
        )
        if not self._splits[split].add(new):
            self._splits[split].put(_joined(self._splits[split].get(video.id) or new, new))

    def ids(self) -> dict[str, Iterable[str]]:
        return {split: (video.id for video in videos) for split, videos in self._splits.items()}

    def references(self, split: str, seed: int) -> References:
        opening_words: Counter[str] = Counter()
        generator = random.Random(derive_seed(seed, "training sentences"))
        bank: list[str] = []
        for seen, sentence in enumerate(self._training_sentences()):
            opening_words.update(word for word in ptb.words(sentence)[:1] if word.isalpha())
            if seen < BANK_SIZE:
                bank.append(sentence)
            elif (place := generator.randrange(seen + 1)) < BANK_SIZE:
                bank[place] = sentence
        references = References(
            split=split,
            ingredients=sorted(self._ingredients),
            verbs=Counts(opening_words=opening_words).likely_verbs(),
            training_sentences=sorted(bank),
            whole_paragraphs=split not in self._with_steps,
        )
        references.extend(self._splits[split])
        return references

    def _training_sentences(self) -> Iterator[str]:
        for video in self._splits["train"] if "train" in self._with_steps else ():
            yield from filter(str.strip, video.sentences)


def _joined(known: Reference, new: Reference) -> Reference:
    versions: dict[str, Reference] = {}
    for version in (replace(known, others=[]), *known.others, new):
        # Paragraphs and annotations of the same videos often lie side by side.
        words = " ".join(version.sentences).lower().split()
        same = versions.setdefault(key := " ".join(words), version)
        versions[key] = max(same, version, key=lambda each: (len(each.times), len(each.ingredients)))
    worded = [version for words, version in versions.items() if words] or [new]
    first, *others = sorted(worded, key=lambda version: not version.times)
    ingredients = next((version.ingredients for version in (first, *versions.values()) if version.ingredients), [])
    return replace(first, ingredients=ingredients, others=others, duration=known.duration or new.duration)


def _parts(file: Location) -> Iterator[Annotations]:
    """The two JSON layouts are read one video at a time, as a file may not fit in memory."""
    found = outline(file) if suffix(file) == ".json" else Outline()
    if "timestamps" in found.inner_keys:
        for keys, entry in json_records(file, lambda key: key == "timestamps"):
            yield read_ingredient_annotations(file, {str(keys[-1]): entry})
    elif "database" in found.keys and "start_map" in found.value_kinds:
        for keys, entry in json_records(file, lists_steps):
            if len(keys) == 2 and keys[0] == "database":
                yield read_official(file, {"database": {keys[1]: entry}}, {}, {})
    else:
        yield read_annotation_file(file)
