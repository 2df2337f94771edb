"""Methods that learn nothing. A model that does not beat them has learned little."""

import random
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

from raycipe.evaluation.examples import Prediction, Reference
from raycipe.evaluation.metric_names import ProtocolName
from raycipe.evaluation.references import References
from raycipe.evaluation.scorer import System
from raycipe_models.seeds import derive_seed

RANDOM = "random_training_sentence"
REPEAT = "repeat_last_true_step"
READ_OUT = "read_out_ingredients"
EQUAL_STEPS = "equal_steps"
STOCK_SENTENCE = "add salt and pepper to the pan"


def floor_systems(references: References, protocol: ProtocolName, samples: int, seed: int) -> dict[str, System]:
    """Those that the references allow. `samples` is the model's k, for a floor's own best of k."""
    if protocol == "dense":
        return {EQUAL_STEPS: System(_equal_steps)}
    floors: dict[str, System] = {}
    if references.whole_paragraphs:
        return floors
    if references.training_sentences:
        floors[RANDOM] = System(partial(_draw, references.training_sentences, samples, seed), samples)
    floors[REPEAT] = System(_repeat)
    if references.has_ingredients:
        floors[READ_OUT] = System(_read_out)
    return floors


def _draw(bank: Sequence[str], samples: int, seed: int, video: Reference) -> Prediction:
    generator = random.Random(derive_seed(seed, "floor", video.id))
    sentences = generator.choices(bank, k=len(video.sentences))
    candidates = [generator.choices(bank, k=samples) for _ in sentences] if samples else []
    return Prediction(video.id, sentences, candidates)


def _equal_steps(video: Reference) -> Prediction:
    """Ten of them over the middle 80%. A video of unknown length is taken to end with its last step."""
    duration = video.duration or max(end for _, end in video.times)
    edges = [duration * (0.1 + 0.08 * index) for index in range(11)]
    return Prediction(video.id, [STOCK_SENTENCE] * 10, times=list(pairwise(edges)))


def _repeat(video: Reference) -> Prediction:
    return Prediction(video.id, [" ".join(["add", *video.ingredients[:3]]), *video.sentences[:-1]])


def _read_out(video: Reference) -> Prediction:
    """The list in order, dealt evenly to the steps; a short list names an ingredient in several."""
    names, steps = video.ingredients, len(video.sentences)
    sentences = []
    for step in range(steps):
        first, last = step * len(names) // steps, (step + 1) * len(names) // steps
        sentences.append(f"add {' and '.join(names[first : max(last, first + 1)])} to the pan")
    return Prediction(video.id, sentences)
