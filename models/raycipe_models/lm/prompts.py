"""What a tuned model reads before it writes a step."""

import random
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from raycipe_models.lm.config import CaptionerConfig, LanguageModelConfig, Withheld
from raycipe_models.records import Procedure
from raycipe_models.text.speech import main_foods, mentions, spoken_words, stems

_STAGES = ("Early", "Middle", "Late")


@dataclass(frozen=True)
class Sentence:
    """Stands for an earlier step's sentence, which a captioner in use has yet to write."""

    step: int


@dataclass(frozen=True)
class Features:
    step: int


Prompt = list[str | Sentence | Features]


def draw_hidden(withheld: Withheld, rng: random.Random | None) -> set[str]:
    """The inputs to leave out. There are none outside training, where `rng` is None."""
    return {name for name, share in withheld if rng.random() < share} if rng else set()


class Prompter:
    """The prompts of one record."""

    def __init__(self, record: Procedure, config: LanguageModelConfig, rng: random.Random | None) -> None:
        self.config, self.rng = config, rng
        self.speech = [
            spoken_words(step.transcript if config.speech_words else None, config.drop_filler) for step in record.steps
        ]
        self.names = list(dict.fromkeys(record.ingredients or []))
        if not config.keep_list_order:  # lists that were labelled from the steps give their order away
            self.names.sort()
            if rng:
                rng.shuffle(self.names)

    def next_steps(self) -> list[Prompt]:
        """Each prompt continues the one before, so that a causal model can read the recipe once for all its steps."""
        hidden = draw_hidden(self.config.withheld, self.rng)
        head = _field("Ingredients", [] if "ingredients" in hidden else self.names, ", ")
        prompts = []
        for step in range(len(self.speech)):
            prompt: Prompt = [*head, "\nSteps:\n"]
            for earlier in range(step):
                if "earlier_steps" not in hidden and earlier >= step - self.config.earlier_steps:
                    prompt.append(Sentence(earlier))
                if "features" not in hidden:
                    prompt.append(Features(earlier))
                if "speech" not in hidden and (said := self.speech[earlier][: self.config.speech_words]):
                    prompt.append(f"Speech: {' '.join(said)}\n")
            prompts.append(prompt)
        return prompts

    def captions(self, foods: Collection[str]) -> list[Prompt]:
        """`foods` holds the stems that count as food where there is no list."""
        return [self._caption(step, foods) for step in range(len(self.speech))]

    def _caption(self, step: int, foods: Collection[str]) -> Prompt:
        config = self.config
        assert isinstance(config, CaptionerConfig)
        hidden = draw_hidden(config.withheld, self.rng)
        heard = [index for index in range(len(self.speech)) if ("other_speech", "speech")[index == step] not in hidden]
        speech = [words if index in heard else [] for index, words in enumerate(self.speech)]
        names = [] if "ingredients" in hidden else self.names

        # What only other steps name is seldom used here, and is left to the main foods.
        places = {name: {index: self._places[index][at] for index in heard} for at, name in enumerate(names)}
        named = {name: place for name in names if (place := places[name].get(step)) is not None}
        unnamed = [name for name in names if all(place is None for place in places[name].values())]
        listed = {word for name in names for word in stems(name)[-1:]}

        reach = max(config.context_words, 3 * config.context_words - len(speech[step])) if config.context_words else 0
        before = [word for words in speech[:step] for word in words]
        after = [word for words in speech[step + 1 :] for word in words]
        earlier = range(max(0, step - config.earlier_steps), 0 if "earlier_steps" in hidden else step)
        previous: Prompt = [" Previous:", *map(Sentence, earlier)] if earlier else []
        return [
            *_field("Food", main_foods(speech, listed or foods, config.main_foods)),
            *_field("Maybe", unnamed, ", "),
            *previous,
            *_field("Before", before[max(0, len(before) - reach) :]),
            *_field("Speech", speech[step][: config.speech_words]),
            *_field("After", after[:reach]),
            *([] if "features" in hidden else [Features(step)]),
            *_field("Use", sorted(named, key=named.__getitem__), ", "),
            f" {self._stage(step)} step:",
        ]

    @cached_property
    def _places(self) -> list[list[int | None]]:
        return mentions(self.names, self.speech)

    def _stage(self, step: int) -> str:
        last = len(self.speech) - 1
        if last == 0:
            return "Middle"  # a clip on its own may come from anywhere
        return {0: "First", last: "Last"}.get(step) or _STAGES[len(_STAGES) * step // last]


def _field(label: str, values: Sequence[str], separator: str = " ") -> list[str]:
    return [f" {label}: {separator.join(values)}"] if values else []
