"""State arithmetic: is `potato + cut tomato - tomato` nearest to a cut potato?

A case adds to a start (potato) the change that one step made to a donor (tomato). The start is raw in the first
order, and already changed in the second. As in the paper, the answer is the Euclidean nearest of all states, the
operands included.
"""

import difflib
import random
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from sklearn.metrics import pairwise_distances_argmin

from raycipe.analysis.states import State, StatePool
from raycipe.errors import UserError, at_least
from raycipe_models.seeds import derive_seed

CASES = 2000
_EXAMPLES = 6
_DRAWS_PER_CASE = 100
_QUESTION = re.compile(r"(?P<start>.+?)\s*\+\s*(?P<action>\S+)\s+(?P<donor>.+?)\s*[-−]\s*(?P=donor)")


@dataclass(frozen=True)
class Example:
    question: str
    answer: str
    sentence: str
    """Of the answer's step."""
    hit: bool


@dataclass(frozen=True)
class Hits:
    """Rates are percentages of the cases."""

    cases: int
    hit_rate: float
    """The answer is the start's ingredient, after a step with the action."""
    chance: float
    """The hit rate of a state drawn at random."""
    other_action: float
    """The hit rate when the change is that of a step without the action. Only the lead over this is the action's."""
    same_ingredient: float
    """The answer is the start's ingredient, in any state."""
    examples: list[Example]
    """The first cases that were drawn, hit or not."""


@dataclass(frozen=True)
class Arithmetic:
    states: int
    first_order: Hits | None
    second_order: Hits | None
    """None where the pool allows no case."""


@dataclass(frozen=True)
class _Case:
    start: int
    action: str
    donor: int
    control: int
    right: frozenset[int]


def arithmetic(pool: StatePool, cases: int = CASES, seed: int = 0) -> Arithmetic:
    at_least("--cases", cases, 1)
    first, second = (_hits(pool, _draw(pool.states, changed, cases, seed)) for changed in (False, True))
    return Arithmetic(len(pool.states), first, second)


def ask(pool: StatePool, question: str, cases: int = CASES, seed: int = 0) -> dict[str, int]:
    """How often each answer comes to `potato + cut tomato - tomato`, over the pool's potatoes and cut tomatoes."""
    at_least("--cases", cases, 1)
    asked, states = _QUESTION.fullmatch(question.strip().lower()), pool.states
    if asked is None:
        raise UserError(f'cannot read {question!r}: write it like "potatoes + cut tomatoes - tomatoes"')
    names = {state.ingredient for state in states}
    for name in asked["start"], asked["donor"]:
        if name not in names:
            nearest = ", ".join(difflib.get_close_matches(name, names, cutoff=0))
            raise UserError(f"none of these videos has the ingredient {name!r}; the nearest names are: {nearest}")
    starts = [i for i, state in enumerate(states) if state.ingredient == asked["start"] and not state.changed]
    own = [i for i in _donors(states) if states[i].ingredient == asked["donor"]]
    donors = [i for i in own if asked["action"] in states[i].actions]
    if not donors:
        known = ", ".join(sorted({action for i in own for action in states[i].actions})) or "none"
        raise UserError(f"no step first changes {asked['donor']} by {asked['action']!r}; the actions that do: {known}")
    pairs = list(product(starts, donors))
    pairs = random.Random(derive_seed(seed, "ask")).sample(pairs, min(cases, len(pairs)))
    return dict(Counter(str(states[answer]) for answer in _answers(pool, pairs)).most_common())


def _donors(states: Sequence[State]) -> list[int]:
    """First changes only, so that the difference from the raw state is one step's work."""
    return [i for i, state in enumerate(states) if state.actions and not states[i - 1].changed]


def _answers(pool: StatePool, pairs: Sequence[tuple[int, int]]) -> list[int]:
    starts, donors = np.array(pairs).T
    queries = pool.vectors[starts] + pool.vectors[donors] - pool.vectors[donors - 1]
    return pairwise_distances_argmin(queries, pool.vectors).tolist()


def _draw(states: Sequence[State], from_changed: bool, count: int, seed: int) -> list[_Case]:
    """Distinct cases that have a right answer in the pool."""
    starts = [i for i, state in enumerate(states) if (state.actions if from_changed else not state.changed)]
    donors, listed, results = _donors(states), {(s.video, s.ingredient) for s in states}, defaultdict(list)
    for index, state in enumerate(states):
        for action in state.actions:
            results[state.ingredient, action].append(index)

    generator = random.Random(derive_seed(seed, "arithmetic", from_changed))
    cases: dict[tuple[int, str, int], _Case] = {}
    draws = max(count, CASES) * _DRAWS_PER_CASE  # where cases are rare, even a few take many draws
    for _ in range(draws if starts and donors else 0):
        first, donor = generator.choice(starts), generator.choice(donors)
        start, action = states[first], generator.choice(states[donor].actions)
        # A step pulls all its ingredients to one point, so the donor's own video would give the answer away.
        if action in start.actions or (states[donor].video, start.ingredient) in listed:
            continue
        right = [i for i in results[start.ingredient, action] if set(start.actions) <= set(states[i].earlier_actions)]
        if not right:
            continue
        for control in generator.choices(donors, k=_DRAWS_PER_CASE):
            if action not in states[control].actions and (states[control].video, start.ingredient) not in listed:
                cases[first, action, donor] = _Case(first, action, donor, control, frozenset(right))
                break
        if len(cases) == count:
            break
    return list(cases.values())


def _hits(pool: StatePool, cases: Sequence[_Case]) -> Hits | None:
    if not cases:
        return None
    states = pool.states
    answered = list(zip(cases, _answers(pool, [(case.start, case.donor) for case in cases]), strict=True))
    controls = zip(cases, _answers(pool, [(case.start, case.control) for case in cases]), strict=True)

    def rate(values: Sequence[float]) -> float:
        return 100 * float(np.mean(values))

    return Hits(
        cases=len(cases),
        hit_rate=rate([answer in case.right for case, answer in answered]),
        chance=rate([len(case.right) / len(states) for case in cases]),
        other_action=rate([answer in case.right for case, answer in controls]),
        same_ingredient=rate([states[answer].ingredient == states[case.start].ingredient for case, answer in answered]),
        examples=[_example(states, case, answer) for case, answer in answered[:_EXAMPLES]],
    )


def _example(states: Sequence[State], case: _Case, answer: int) -> Example:
    start, donor = states[case.start], states[case.donor].ingredient
    question = f"{f'({start})' if start.changed else start.ingredient} + {case.action} {donor} - {donor}"
    return Example(question, str(states[answer]), states[answer].sentence, answer in case.right)
