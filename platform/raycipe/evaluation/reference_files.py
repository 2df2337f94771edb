"""References from annotation files, which may hold several splits."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from raycipe.data.readers.annotations import Annotations
from raycipe.data.readers.files import suffix
from raycipe.data.readers.json_stream import json_records
from raycipe.data.readers.peek import Outline, outline
from raycipe.data.readers.split_names import SplitNames
from raycipe.data.readers.videos import read_annotation_file
from raycipe.data.readers.youcook2_ingredients import read_ingredient_annotations
from raycipe.data.readers.youcook2_official import lists_steps, read_official
from raycipe.errors import UserError
from raycipe.evaluation import ptb
from raycipe.evaluation.examples import Reference
from raycipe.evaluation.references import BANK_SIZE, References
from raycipe.evaluation.spool import Spool
from raycipe.runtime.location import Location
from raycipe_models.corpus import Counts
from raycipe_models.records import Procedure
from raycipe_models.seeds import derive_seed


class AnnotationFiles:
    """Videos of no stated split form one that is named after their file."""

    def __init__(self, files: Sequence[Location]) -> None:
        self._splits: dict[str, Spool[Reference]] = defaultdict(lambda: Spool(Reference))
        self._ingredients: set[str] = set()
        self._with_steps: set[str] = set()
        for file in files:
            for video in _videos(file):
                self._add(video, file)
        if not self._splits:
            raise UserError(f"{', '.join(map(str, files))} holds no videos")

    def _add(self, video: Procedure, file: Location) -> None:
        split = video.split or file.name
        self._ingredients.update(video.ingredients)
        if any(step.start is not None for step in video.steps):
            self._with_steps.add(split)
        new = Reference(video.id, [step.sentence for step in video.steps], video.ingredients)
        if self._splits[split].add(new):
            return
        # Paragraphs and annotations of the same videos often lie side by side.
        old = self._splits[split].get(video.id) or new
        if " ".join(old.sentences).lower().split() != " ".join(new.sentences).lower().split():
            raise UserError(
                f"{file} gives video {video.id} other sentences than an earlier reference: "
                "give one version of the annotations"
            )
        self._splits[split].put(max(old, new, key=lambda each: (len(each.sentences), len(each.ingredients))))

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


def _videos(file: Location) -> Iterator[Procedure]:
    names = SplitNames([file])
    for part in _parts(file):
        for video in part.videos:
            video.split = video.split or part.named_split(names)
            yield video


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
