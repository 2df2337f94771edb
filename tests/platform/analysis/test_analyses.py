"""On made-up states and vectors, whose right answers are known."""

import json

import numpy as np
import pytest
from scipy.stats import rankdata

from raycipe.analysis.arithmetic import arithmetic, ask
from raycipe.analysis.retrieval import ranks, retrieval
from raycipe.analysis.selection import selection
from raycipe.analysis.simulation import SimulatedVideo
from raycipe.analysis.states import State, StatePool, pool_of, state_map
from raycipe.analysis.subject import Subject
from raycipe.errors import UserError
from raycipe_models.encoders.hashing import HashingEncoder
from raycipe_models.records import Procedure, Step
from raycipe_models.svpc.task import MaterialStates
from tests.support.commands import run, run_json
from tests.support.datasets import make_dataset

FOODS, VERBS = ["potato", "tomato", "stir-fry mix", "leek"], ["cut", "fry", "boil"]


def videos(change, count=60):
    """One ingredient and two steps each. A step adds `change(verb, generator)` to the state."""
    generator = np.random.default_rng(0)
    for index in range(count):
        food, verbs = index % len(FOODS), generator.permutation(len(VERBS))[:2]
        raw = 10 * np.eye(8)[[food]] + generator.normal(0, 0.01, (1, 8))
        states = raw + np.cumsum([change(verb, generator) for verb in verbs], 0)[:, None]
        performs = np.eye(len(VERBS), dtype=bool)[verbs]
        simulated = MaterialStates(f"v{index}", [FOODS[food]], VERBS, raw, states, np.ones((2, 1)), performs * 0.9)
        yield SimulatedVideo(simulated, [VERBS[verb] for verb in verbs], np.ones((2, 1), bool), performs)


def by_action(verb, generator):
    return np.eye(8)[4 + verb] + generator.normal(0, 0.01, 8)


def by_luck(verb, generator):
    return by_action(generator.integers(len(VERBS)), generator)


def test_arithmetic_hits_where_states_carry_the_action():
    result = arithmetic(pool_of(list(videos(by_action))), cases=200)
    first, second = result.first_order, result.second_order
    assert (result.states, first.cases, first.hit_rate, first.other_action) == (180, 200, 100, 0)
    assert first.chance == pytest.approx(100 * 10 / 180, abs=1)
    # Cutting and then frying ends where frying and then cutting does, and only one of them is asked for.
    assert second.other_action < 30 < second.hit_rate < 70


def test_arithmetic_is_no_better_than_its_control_where_they_do_not():
    hits = arithmetic(pool_of(list(videos(by_luck, 400))), cases=600).first_order
    assert hits.same_ingredient == 100 and hits.hit_rate > 3 * hits.chance
    assert hits.hit_rate == pytest.approx(hits.other_action, abs=8)


def test_a_few_cases_are_found_where_cases_are_rare():
    pool = pool_of(list(videos(by_action, 8)))
    untouched = [State("other", f"spice {number}") for number in range(4000)]
    crowded = StatePool(pool.states + untouched, np.vstack([pool.vectors, np.zeros((len(untouched), 8))]))
    assert arithmetic(crowded, cases=5).first_order.cases == 5


def test_a_pool_without_cases_has_no_rate():
    result = arithmetic(pool_of(list(videos(by_action, 1))), cases=10)
    assert result.first_order is result.second_order is None


def test_one_question():
    pool = pool_of(list(videos(by_action)))
    assert list(ask(pool, "Potato + cut stir-fry mix − stir-fry mix")) == ["potato after cut"]
    for question, cause in {
        "potato + cut tomato - leek": "write it like",
        "potatoes + cut tomato - tomato": "nearest names are: potato",
        "potato + mash tomato - tomato": "the actions that do: boil, cut, fry",
    }.items():
        with pytest.raises(UserError, match=cause):
            ask(pool, question)


def test_selection_counts_agreement_and_chance():
    chosen = np.array([[0.9, 0.6], [0.1, 0.5]])
    simulated = MaterialStates(
        "v", ["egg", "oil"], ["fry"], np.zeros((2, 1)), np.zeros((2, 2, 1)), chosen, chosen[:, :1]
    )
    video = SimulatedVideo(simulated, ["a", "b"], np.eye(2, dtype=bool), np.array([[True], [False]]))
    result = selection([video])
    assert vars(result.ingredients) == {"precision": 50, "recall": 50, "f1": 50, "chance_f1": 50}
    assert (result.actions.f1, result.actions.chance_f1) == (100, 50)
    shown = [[(c.name, c.selected, c.labelled) for c in step.ingredients] for step in result.videos[0].steps]
    assert shown == [[("egg", True, True), ("oil", True, False)], [("oil", False, True)]]
    assert [(state.ingredient, state.step) for state in pool_of([video]).states] == [
        *[("egg", None), ("egg", 0), ("oil", None), ("oil", 0)]
    ]


def test_the_map_measures_separation_and_caps_its_points():
    result = state_map(pool_of(list(videos(lambda *_: np.full(8, 30.0)))), points=90)
    assert (result.raw, result.changed, len(result.points), result.same_kind) == (60, 120, 90, 100)
    assert 50 < result.chance < 62
    with pytest.raises(UserError, match="too few"):
        state_map(pool_of(list(videos(by_action, 3))))


@pytest.mark.parametrize("cosine", [False, True])
def test_ranks_are_scipys(cosine):
    sentences, clips = np.random.default_rng(0).normal(size=(2, 300, 5))
    scores = sentences @ (clips / np.linalg.norm(clips, axis=1, keepdims=True) ** cosine).T
    assert ranks(sentences, clips, cosine).tolist() == rankdata(-scores, "max", axis=1).diagonal().tolist()


def test_equal_vectors_cannot_score():
    varied = np.random.default_rng(0).normal(size=(7, 3))
    assert ranks(varied, np.ones((7, 3))).tolist() == ranks(np.zeros((7, 3)), varied).tolist() == [7] * 7


def test_retrieval_from_two_files(tmp_path, capsys):
    clips = np.eye(20)
    for name, array in {"clips": clips, "sentences": clips * np.repeat([1, -1], 10)[:, None], "few": clips[:5]}.items():
        np.save(tmp_path / name, array)
    command = ("analyze", "retrieval", "--vectors")
    result = run_json(capsys, *command, tmp_path / "sentences.npy", tmp_path / "clips.npy")
    assert result["systems"] == {"sentences.npy": {"median_rank": 10.5, "recall1": 50, "recall5": 50, "recall10": 50}}
    assert result["chance"] == {"median_rank": 10.5, "recall1": 5, "recall5": 25, "recall10": 50}
    assert "one row a clip" in run(capsys, *command, tmp_path / "few.npy", tmp_path / "clips.npy", code=2).err


def test_retrieval_from_a_dataset_and_a_predictions_file(tmp_path):
    def step(sentence):
        return Step(sentence, transcript=sentence, streams={"video": HashingEncoder().encode([sentence] * 2)})

    records = [
        Procedure(f"{split}{n}", [Step("wait"), step(f"cut {food}"), step(f"fry {food}")], split=split)
        for split in ("train", "test")
        for n, food in enumerate(FOODS)
    ]
    subject = Subject(make_dataset(tmp_path, records), "test")
    (file := tmp_path / "half.json").write_text(json.dumps({"test0": ["", "cut potato", "fry potato"], "test1": [""]}))

    result = retrieval(subject, encoder="hashing", predictions=file)
    assert (result.stream, result.clips, result.steps_without_clip) == ("video", 8, 4)
    assert {name: scores["recall1"] for name, scores in result.systems.items()} == {
        "true sentences": 100,
        "half.json": 25,
    }
    assert retrieval(subject, stream="speech").systems["true sentences"]["median_rank"] == 1
    for options, cause in [({}, "no text encoder is known"), ({"stream": "text"}, "no stream 'text' of clips")]:
        with pytest.raises(UserError, match=cause):
            retrieval(subject, **options)
