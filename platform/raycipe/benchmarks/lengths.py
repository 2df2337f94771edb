"""How long real recipes, clips and sentences are. docs/performance.md names the data that was measured."""

import numpy as np

Quantiles = tuple[int, ...]

# fmt: off
SHARES =            (0, .02, .1, .2, .3, .4, .5, .6, .7, .8, .9, .95, .98, .995, 1)
RECIPE_STEPS =      (1,   1,  3,  4,  6,  7,  8,  9, 11, 14, 18,  22,  28,   39, 49)
RECIPE_INGREDIENTS =(1,   3,  5,  6,  7,  8,  9, 10, 11, 13, 15,  18,  21,   26, 29)
RECIPE_WORDS =      (1,   3,  6,  8,  9, 11, 13, 15, 17, 20, 25,  30,  37,   48, 66)
VIDEO_STEPS =       (3,   3,  4,  5,  6,  7,  7,  8,  9, 10, 12,  13,  14,   15, 15)
VIDEO_INGREDIENTS = (1,   2,  5,  7,  8,  9, 10, 11, 13, 14, 16,  18,  20,   22, 26)
NAME_WORDS =        (1,   1,  1,  1,  1,  1,  1,  1,  2,  2,  2,   2,   3,    3,  4)
CLIP_FRAMES =       (3,   5, 11, 15, 19, 25, 29, 37, 45, 59, 83, 109, 145,  206, 280)
CAPTION_WORDS =     (2,   3,  5,  6,  6,  7,  8,  9, 10, 12, 14,  17,  19,   20, 24)
# fmt: on


def at(quantiles: Quantiles, shares: np.ndarray) -> np.ndarray:
    return np.interp(shares, SHARES, quantiles).round().astype(np.int64)


def draw(quantiles: Quantiles, count: int, generator: np.random.Generator) -> list[int]:
    """One length from each of `count` equal slices of the distribution, so that batches cost about the same."""
    return at(quantiles, (generator.permutation(count) + generator.random(count)) / count).tolist()
