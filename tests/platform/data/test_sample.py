import re
from collections import Counter

import numpy as np
import pytest

from raycipe.data.readers.ingredients import ingredient_names
from raycipe.data.sample.dishes import DISHES
from raycipe.data.sample.generator import DEFAULT_SAMPLE_SIZE, SAMPLE_PROMPT, clean_clip, sample_procedures
from raycipe.formats.limits import check_limits
from raycipe_models.records import to_table


@pytest.fixture(scope="module")
def sample():
    return list(sample_procedures(DEFAULT_SAMPLE_SIZE))


def test_a_record_depends_on_seed_and_position_alone(sample):
    def first(procedures):
        return to_table([next(procedures) for _ in range(20)], {"video": 32})

    assert first(sample_procedures(10**9)) == first(iter(sample))
    assert first(sample_procedures(20, seed=1))["sentence"] != first(iter(sample))["sentence"]


def test_splits_and_ids(sample):
    assert Counter(p.split for p in sample[:10]) == {"train": 8, "val": 1, "test": 1}
    assert len({p.id for p in sample if "synthetic" in p.id}) == len(sample)
    assert {p.dish for p in sample} == {dish.name for dish in DISHES}


def test_records_are_well_formed(sample):
    for procedure in sample:
        check_limits(procedure)
        text = " ".join(step.sentence for step in procedure.steps)
        assert len(set(procedure.ingredients)) == len(procedure.ingredients)
        assert all(name in text and ingredient_names(name) == [name] for name in procedure.ingredients)
        times = [time for step in procedure.steps for time in (step.start, step.end)] + [procedure.duration]
        assert np.all(np.diff(times) > 0)
        for step in procedure.steps:
            assert re.fullmatch(r"[A-Z][\w ]{5,70}\.", step.sentence)
            assert step.streams["video"].shape in {(2, 32), (3, 32), (4, 32)}
            assert step.streams["video"].dtype == np.float32


def test_a_state_is_named_only_after_the_step_that_makes_it(sample):
    verbs = {"chopped": "chop|cut", "minced": "mince", "grated": "grate", "diced": "dice|cut"}
    mentions = 0
    for procedure in sample:
        text = " ".join(step.sentence for step in procedure.steps).lower()
        assert "whole" not in text
        for mention in re.finditer(rf"({'|'.join(verbs)}) (\w+)", text):
            assert re.search(rf"({verbs[mention[1]]}) the {mention[2]}", text[: mention.start()])
            mentions += 1
    assert mentions > 100


def test_the_prompt_is_in_training_and_goes_on_in_several_ways(sample):
    following = {
        p.steps[1].sentence
        for p in sample
        if p.split == "train"
        and set(p.ingredients) == set(SAMPLE_PROMPT.ingredients)
        and (p.steps[0].sentence,) == SAMPLE_PROMPT.steps
    }
    assert len({sentence.split()[0] for sentence in following}) >= 3


def test_clips_tell_what_is_done(sample):
    def clips(procedures):
        steps = [step for procedure in procedures for step in procedure.steps]
        rows = np.stack([step.streams["video"].mean(0) for step in steps])
        return rows / np.linalg.norm(rows, axis=1, keepdims=True), np.array([s.sentence for s in steps])

    (known, sentences), (unknown, answers) = clips(sample[:500]), clips(sample[500:])
    assert np.mean(sentences[(unknown @ known.T).argmax(1)] == answers) > 0.6


def test_a_clip_moves_from_one_state_to_the_next():
    chopping, slicing = (clean_clip("cut", (("onion", "whole", end),), 3) for end in ("chopped", "sliced"))
    assert np.array_equal(chopping[0], slicing[0])
    assert not np.allclose(chopping[-1], slicing[-1])
