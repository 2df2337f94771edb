"""What a reader must know about a result, in words."""

from collections.abc import Iterator

from raycipe.evaluation.floors import RANDOM, READ_OUT, REPEAT
from raycipe.evaluation.matching import Matched
from raycipe.evaluation.names import MENTIONS, ProtocolName
from raycipe.evaluation.references import References
from raycipe.evaluation.result import Ids, Result

FEW_EXAMPLES = 50
_GIVE_TRAINING = "add the training annotations to the references"


def id_warnings(matched: Matched, references: References, protocol: ProtocolName) -> Iterator[str]:
    origin, missing, extra, other = matched.origin, matched.missing, matched.extra, matched.other_length
    if missing.count:
        yield f"{missing.count} video(s) are missing from {origin} and score as empty: {missing}"
    if extra.count:
        yield (
            f"{extra.count} extra id(s) in {origin} are not among the videos of split {references.split!r} "
            f"and are ignored: {extra}"
        )
    if other.count:
        surplus = "ignored" if protocol == "step" else "part of the paragraph"
        yield (
            f"{other.count} video(s) in {origin} have more or fewer steps than their reference. Steps are "
            f"paired by position; a missing one is empty, and a surplus one is {surplus}: {other}"
        )


def corpus_warnings(result: Result, references: References) -> Iterator[str]:
    if references.unlabelled:
        left_out = Ids.of(references.unlabelled)
        yield f"{left_out.count} video(s) of the references have no sentences and are left out: {left_out}"
    if references.blank_steps:
        yield f"{references.blank_steps} step(s) of the references have no sentence to score against"
    if result.examples < FEW_EXAMPLES:
        yield (
            f"CIDEr-D weighs words by how rare they are among the references, and there are only "
            f"{result.examples}: it is unreliable here, and so are the intervals"
        )
    if references.split == "train":
        yield "this is the training split, so the scores say nothing about new data"


def notes(result: Result, references: References, protocol: ProtocolName, samples: int) -> Iterator[str]:
    if samples:
        yield (
            f"oracle_ scores take each step's best of {samples} candidates by looking at the answer. They "
            "rise with k: never compare one with a single prediction's score."
        )
    if references.annotated_again:
        yield f"{references.annotated_again} video(s) have several sets of references, and are scored against all."
        if protocol == "step":
            yield (
                "The steps are those of the first set. Each also has the sentence of the step that overlaps it most "
                f"in every other set; {references.unpaired_steps} step(s) of those have no partner and are not used."
            )
    if references.whole_paragraphs:
        yield "No floors and no ingredient metrics: they need annotations with steps, not whole paragraphs."
        return
    unfair = ", which a captioner never sees: it is no fair floor for one" if protocol == "paragraph" else ""
    yield f"{REPEAT} copies the true earlier steps{unfair}."
    if RANDOM not in result.floors:
        yield f"No floor {RANDOM}: there are no training sentences; {_GIVE_TRAINING}."
    if READ_OUT not in result.floors:
        yield f"No floor {READ_OUT}: these references have no ingredient lists."
    absent = [name for name in MENTIONS[protocol] if name not in result.metrics]
    if "verb" in absent:
        absent.remove("verb")
        yield f"No verb: the references name no listed verb; give --verbs FILE or {_GIVE_TRAINING}."
    if absent:
        yield f"No {', '.join(absent)}: the references name no listed ingredient; see --ingredient-list."
