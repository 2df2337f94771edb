"""SVPC's analyses as sections of a page. `raycipe analyze` prints the same tables."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from raycipe.analysis.arithmetic import Arithmetic, Hits
from raycipe.analysis.retrieval import Retrieval
from raycipe.analysis.selection import Agreement, Selection, VideoChoices
from raycipe.analysis.simulation import SELECTED
from raycipe.analysis.states import NEIGHBOURS, State, StateMap
from raycipe.reports.charts import Chart, scatter_chart
from raycipe.reports.page import Part, Section
from raycipe.reports.tables import Row, Score, Table, scores

SELECTION, MAP, ARITHMETIC, RETRIEVAL = "Simulator's choices", "State map", "State arithmetic", "Retrieval"
_COLOURED = 6


def selection_section(result: Selection, shown: Sequence[VideoChoices]) -> Section:
    def row(name: str, agreement: Agreement) -> Row:
        figures = (agreement.precision, agreement.recall, agreement.f1, agreement.chance_f1)
        return {
            "Selected": name,
            **dict(zip(("Precision", "Recall", "F1", "Chance F1"), map(Score, figures), strict=True)),
        }

    table = Table(
        f"Agreement with the labels, over {result.steps:,} steps of {len(result.videos):,} videos",
        [row("Ingredients", result.ingredients), row("Actions", result.actions)],
        "Chance deals each video's selections to its steps at random.",
    )
    return Section(
        SELECTION,
        f"What the simulator gives a probability above {SELECTED}. The labels are the data's own, or else what the "
        "true sentence names.",
        tables=[table],
        part=Part("selections", shown),
    )


def map_section(result: StateMap) -> Section:
    places, states = np.array([(p.x, p.y) for p in result.points]), [point.state for point in result.points]

    def coloured(title: str, name_of: Callable[[State], str | None], note: str = "") -> Chart:
        names = [name_of(state) for state in states]
        common = [name for name, _ in Counter(filter(None, names)).most_common(_COLOURED)]
        groups = {name: places[[each == name for each in names]] for name in sorted(common)}
        return scatter_chart(title, groups, places[[name not in common for name in names]], note)

    row: Row = {"Raw states": result.raw, "Changed states": result.changed}
    row |= {"Neighbours of the same kind": Score(result.same_kind), "Chance": Score(result.chance)}
    note = f"The percentage of a state's {NEIGHBOURS} nearest, before projection, that are raw or changed like itself."
    return Section(
        MAP,
        f"t-SNE of {len(states):,} ingredient states: raw, or changed by a step that selected the ingredient.",
        [
            coloured("Raw and changed", lambda state: "changed" if state.changed else "raw"),
            coloured("The commonest ingredients", lambda state: state.ingredient, "Grey is any other."),
            coloured(
                "The commonest actions",
                lambda state: state.actions[0] if len(state.actions) == 1 else None,
                "Grey is raw, or after another action or several.",
            ),
        ],
        [Table("How far the two kinds separate", [row], note)],
    )


def arithmetic_section(result: Arithmetic) -> Section:
    offered = {"Raw (first order)": result.first_order, "Changed (second order)": result.second_order}
    orders: Mapping[str, Hits] = {name: hits for name, hits in offered.items() if hits}
    if not orders:
        return Section(ARITHMETIC, "No case can be made: too few steps select an ingredient and have a known action.")
    rates: list[Row] = [
        {
            "Start": name,
            "Cases": hits.cases,
            "Hit rate": Score(hits.hit_rate),
            "Chance": Score(hits.chance, digits=2),
            "With another action": Score(hits.other_action),
            "Right ingredient": Score(hits.same_ingredient),
        }
        for name, hits in orders.items()
    ]
    examples: Sequence[Row] = [
        {"Question": case.question, "Nearest state": case.answer, "Its step": case.sentence, "Hit": case.hit}
        for hits in orders.values()
        for case in hits.examples
    ]
    note = (
        "Percentages. Chance answers with a random state. Another action adds the change of a step without the "
        "asked action: only a lead over that shows that states carry the action."
    )
    return Section(
        ARITHMETIC,
        f"Is potato + cut tomato - tomato nearest to a cut potato, among all {result.states:,} states?",
        tables=[Table("Hits", rates, note), Table("Cases drawn at random", examples)],
    )


def answers_section(question: str, answers: Mapping[str, int]) -> Section:
    total = sum(answers.values())
    rows: list[Row] = [{"Nearest state": name, "Percent": Score(100 * n / total)} for name, n in answers.items()]
    return Section(ARITHMETIC, f"Asked of {total:,} pairs of these ingredients.", tables=[Table(question, rows)])


def retrieval_section(result: Retrieval) -> Section:
    def row(name: str, metrics: Mapping[str, float]) -> Row:
        return {"Sentences": name, **scores(metrics, list(metrics))}

    clips = f"{result.clips:,} clips" + (f" ({result.stream})" if result.stream else "")
    note = "Recall is a percentage. Results for different numbers of clips do not compare."
    if result.steps_without_clip:
        note += f" {result.steps_without_clip:,} steps lack the stream and take no part."
    rows = [row(name, metrics) for name, metrics in result.systems.items()]
    return Section(
        RETRIEVAL,
        "Each sentence ranks all clips, and should put its own first.",
        tables=[Table(f"Among {clips}, by {result.similarity}", rows, note, [row("chance", result.chance)])],
    )
