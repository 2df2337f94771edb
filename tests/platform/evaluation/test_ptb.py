import json
import re
from itertools import islice

import pytest
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

from raycipe.evaluation import ptb
from raycipe.formats.files import json_lines
from raycipe.storage.location import locate
from tests.support.real_data import real
from tests.support.scoring import needs_java


@pytest.mark.parametrize(
    ("sentence", "words"),
    [
        ("Fry (about 5 min.) in olive_oil; <unk>!", "fry -lrb- about 5 min -rrb- in olive_oil <unk>"),
        ("Don’t “boil”—it's 1/2-inch, 1.5 oz...", "do n't boil it 's 1/2-inch 1.5 oz"),
        ("Heat to 350°F.", "heat to 350 ° f"),
        ("Heat to 350°F .", "heat to 350 ° f"),
        ("a ||| b\r\nc\u2028d", "a b c d"),
        ("नमक डालें, Соль 加盐", "नमक डालें соль 加盐"),
    ],
)
def test_words(sentence, words):
    assert ptb.words(sentence) == words.split()


def agreement(sentences):
    captions = {index: [{"caption": " ".join(text.split())}] for index, text in enumerate(sentences)}
    java = PTBTokenizer().tokenize(captions)
    return sum(ptb.words(text) == java[index][0].split() for index, text in enumerate(sentences)) / len(sentences)


@needs_java
def test_agrees_with_java_on_every_youcook2_sentence():
    videos = json.loads(real("youcook2_official/youcookii_annotations_trainval.json").read_bytes())["database"]
    assert agreement([step["sentence"] for video in videos.values() for step in video["annotations"]]) == 1


@needs_java
def test_agrees_with_java_on_written_recipes():
    recipes = islice(json_lines(locate(real("recipes/recipes-00.jsonl.gz"))), 1000)
    directions = [text for _, recipe in recipes for text in recipe["directions"]]
    assert agreement([part for text in directions for part in re.split(r"(?<=[.!?])\s+(?=[A-Z])", text)]) > 0.98
