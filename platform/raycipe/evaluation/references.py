"""What predictions are scored against, with the word lists and training sentences that go with it."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from raycipe.data.dataset import Dataset, Piece
from raycipe.errors import UserError
from raycipe.evaluation.examples import ById, Reference, all_times, pair_steps
from raycipe.evaluation.metric_names import ProtocolName
from raycipe.evaluation.protocols import Protocol, Spelling, make_protocol
from raycipe_models.seeds import derive_seed
from raycipe_models.text.tokens import join_names, tokenize

BANK_SIZE = 20_000
_BANK_SHARDS = 8


@dataclass
class References:
    split: str
    ingredients: Sequence[str] = ()
    verbs: Sequence[str] = ()
    spelling: Spelling = "as_written"
    training_sentences: Sequence[str] = ()
    """A sample, for the floor that draws from them."""
    whole_paragraphs: bool = False
    """Each video's sentences came as one text."""
    videos: ById[Reference] = field(default_factory=ById[Reference])
    unlabelled: list[str] = field(default_factory=list)
    """Videos without a single sentence, which cannot be scored."""
    untranscribed: int = 0
    """Videos that were left out, as a step finder has nothing to read there."""
    blank_steps: int = 0
    has_ingredients: bool = False
    annotated_again: int = 0
    """How many videos have more than one set of references."""
    unpaired_steps: int = 0
    """Steps of those further sets that are paired with none of the first."""

    def extend(self, videos: Iterable[Reference]) -> None:
        for video in videos:
            blank = sum(not sentence.strip() for sentence in video.sentences)
            if blank == len(video.sentences):
                self.unlabelled.append(video.id)
                continue
            if not self.videos.add(video):
                raise UserError(f"the references hold the id {video.id!r} twice: give each video once")
            self.blank_steps += blank
            self.has_ingredients |= bool(video.ingredients)
            self.annotated_again += bool(video.others)
            for other in video.others:
                self.unpaired_steps += len(other.sentences) - len(pair_steps(other.times, video.times))
        if not len(self.videos):
            raise UserError(f"the references of split {self.split!r} have no sentences: choose another split")

    def protocol(self, name: ProtocolName) -> Protocol:
        # Ingredients are matched step by step.
        return make_protocol(name, () if self.whole_paragraphs else self.ingredients, self.verbs, self.spelling)


def ingredient_order(id: str, count: int, seed: int) -> list[int]:
    """The shuffled order of one record's ingredients."""
    return random.Random(derive_seed(seed, "ingredients", id)).sample(range(count), count)


def dataset_references(
    dataset: Dataset,
    pieces: Sequence[Piece],
    protocol: ProtocolName,
    *,
    seed: int = 0,
    as_known: Callable[[Sequence[str]], list[str]] | None = None,
    shuffle_ingredients: bool = False,
    only_transcribed: bool = False,
) -> References:
    """Raw sentences, or with `as_known` those that a model's vocabulary can write."""
    counts = dataset.counts()
    ingredients = set(counts.ingredients)
    if protocol == "paragraph" or not ingredients:
        # SVPC's dictionary spans all splits; GEPSAN's list is that of the training data.
        for piece in [*dataset.pieces("val"), *dataset.pieces("test")]:
            ingredients.update(name for names in piece.read()["ingredients"].to_pylist() for name in names)
    references = References(
        split=pieces[0].shard.split,
        ingredients=sorted(ingredients),
        verbs=counts.likely_verbs(),
        spelling="joined" if dataset.manifest.options.get("join_names") else "split",
        training_sentences=_training_sentences(dataset, seed),
    )

    further = dataset.other_references().videos

    def worded(sentence: str, names: Sequence[str]) -> str:
        if not as_known:
            return sentence
        tokens = tokenize(sentence)
        return " ".join(as_known(join_names(tokens, names) if references.spelling == "joined" else tokens))

    def videos() -> Iterator[Reference]:
        for piece in pieces:
            columns = ["id", "ingredients", "duration", "start", "end", "tokens" if as_known else "sentence"]
            records = piece.read()
            if only_transcribed:
                records = records.filter(records["cues"].is_valid())
                references.untranscribed += len(piece) - len(records)
            for row in records.select(columns).to_pylist():
                sentences = [" ".join(as_known(step)) for step in row["tokens"]] if as_known else row["sentence"]
                names = row["ingredients"]
                others = [
                    Reference(row["id"], [worded(text, names) for text in each.sentences], times=each.times)
                    for each in further.get(row["id"], ())
                ]
                if shuffle_ingredients:
                    names = [names[index] for index in ingredient_order(row["id"], len(names), seed)]
                yield Reference(
                    row["id"],
                    sentences,
                    names,
                    all_times(zip(row["start"], row["end"], strict=True)),
                    others,
                    row["duration"],
                )

    if only_transcribed and not any(piece.read()["cues"].drop_null() for piece in pieces):
        raise UserError(
            f"no video of the {references.split} split of {dataset.name} has a timed transcript to find steps in. "
            "Prepare the data with --transcripts"
        )
    references.extend(videos())
    return references


def _training_sentences(dataset: Dataset, seed: int) -> list[str]:
    """From a few shards, as a shard is read whole."""
    generator = random.Random(derive_seed(seed, "training sentences"))
    pieces = dataset.pieces("train")
    sentences = [
        sentence
        for piece in generator.sample(pieces, min(len(pieces), _BANK_SHARDS))
        for steps in piece.read()["sentence"].to_pylist()
        for sentence in steps
        if sentence.strip()
    ]
    return sorted(generator.sample(sentences, min(len(sentences), BANK_SIZE)))
