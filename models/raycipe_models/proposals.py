"""Distinct next steps in order of merit, for use where no answer is at hand to pick by."""

import dataclasses
from collections.abc import Callable

import pyarrow as pa

from raycipe_models.task import AnyTask, Decoding, generate
from raycipe_models.text.consensus import by_consensus, content_words

MIN_DRAWS = 48
_DRAWS_PER_CANDIDATE = 4
_TEMPERATURES = (1.0, 2.0, 4.0)


def propose(
    task: AnyTask,
    records: pa.Table,
    k: int,
    seed: int = 0,
    last_only: bool = False,
    bfloat16: bool = False,
    approximate: bool = False,
) -> list[list[list[str]]]:
    """For each step of each record, its `k` best candidates. Fewer only if the model cannot write so many."""
    batch = task.collate(records, seed=seed).to(task.device)
    draws = max(MIN_DRAWS, _DRAWS_PER_CANDIDATE * k)
    decoding = Decoding(
        samples=draws, seed=seed, allow_unknown=False, last_only=last_only, bfloat16=bfloat16, approximate=approximate
    )
    ingredients = set(task.known_ingredients())

    def ranked(decoding: Decoding) -> list[list[list[str]]]:
        generated = generate(task, batch, decoding)
        return [
            [by_consensus([step.sentence, *step.samples], k, _strays(ingredients, names)) for step in steps]
            for steps, names in zip(generated, records["ingredients"].to_pylist(), strict=True)
        ]

    proposals = ranked(decoding)
    # Where the latent alone gives too few different sentences, the words are drawn too, ever more freely.
    for temperature in _TEMPERATURES:
        if all(len(chosen) == k for steps in proposals for chosen in steps[-1 if last_only else 0 :]):
            break
        freer = ranked(dataclasses.replace(decoding, top_p=0.98, temperature=temperature))
        for steps, others in zip(proposals, freer, strict=True):
            for chosen, more in zip(steps, others, strict=True):
                said = set(map(content_words, chosen))
                chosen += [other for other in more if content_words(other) not in said][: k - len(chosen)]
    return proposals


def _strays(ingredients: set[str], names: list[str]) -> Callable[[str], bool]:
    """Whether a sentence names one of the ingredients that a recipe with this list lacks."""
    at_hand = {word.removesuffix("s").removesuffix("e") for name in names for word in name.split()}

    def strays(sentence: str) -> bool:
        new = [word for word in content_words(sentence) if word.removesuffix("s").removesuffix("e") not in at_hand]
        return bool(names) and not ingredients.isdisjoint(new)

    return strays
