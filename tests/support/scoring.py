import json
import shutil

import pytest

from raycipe.evaluation.examples import ById, Prediction, Reference
from raycipe.evaluation.protocols import make_protocol
from raycipe.evaluation.scorer import Scorer, System

needs_java = pytest.mark.skipif(not shutil.which("java"), reason="needs Java")


def scores(references, predictions, protocol="step", ingredients=(), verbs=(), spelling="as_written", **options):
    """The metrics of `Prediction`s against `Reference`s."""
    scorer = Scorer(ById(references), make_protocol(protocol, ingredients, verbs, spelling), **options)
    return scorer.metrics(scorer.tally({"model": System.of(ById(predictions))})["model"])


def pair_scores(truths, hypotheses, **options):
    """Each pair of sentences is a video of one step."""
    return scores(
        [Reference(str(index), [text]) for index, text in enumerate(truths)],
        [Prediction(str(index), [text]) for index, text in enumerate(hypotheses)],
        **options,
    )


def annotated_by_several(id, sentences):
    """A video of one step, with a sentence from each annotator."""
    others = [Reference(id, [text], times=[(0, 1)]) for text in sentences[1:]]
    return Reference(id, sentences[:1], times=[(0, 1)], others=others)


def annotation_file(path, videos, ingredients=("egg", "olive oil", "salt")):
    """`videos` maps an id to its sentences."""
    content = {
        id: {
            "duration": 100,
            "timestamps": [[index, index + 1] for index in range(len(sentences))],
            "sentences": sentences,
            "ingredients": list(ingredients),
        }
        for id, sentences in videos.items()
    }
    path.write_text(json.dumps(content))
    return path


def prediction_file(path, videos):
    results = {id: [{"sentence": text, "timestamp": [0, 1]} for text in steps] for id, steps in videos.items()}
    path.write_text(json.dumps({"version": "VERSION 1.0", "results": results, "external_data": {}}))
    return path
