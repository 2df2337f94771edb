"""Steps and ingredients that come with a video: in a manifest, in a file beside it, or as a download's chapters."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from raycipe.data.readers.annotations import INFO_ENDING, seconds, segment, video_duration
from raycipe.data.readers.step_table import STEP_COLUMNS, ingredient_cell
from raycipe.errors import UserError
from raycipe.formats.files import check_nesting, match_keys, read_json, read_text, suffix
from raycipe.formats.limits import MAX_INGREDIENTS, MAX_STEPS
from raycipe.formats.rows import records
from raycipe.storage.location import Location

SIDECAR_SUFFIXES = (".json", ".csv", ".tsv", ".txt")
GIVEN_COLUMNS = {
    "start": STEP_COLUMNS["start"],
    "end": STEP_COLUMNS["end"],
    "steps": ("steps", "timestamps", "segments", "annotations", "segment"),
    "ingredients": ("ingredients",),
}

_SAME_SECONDS = 3


@dataclass(frozen=True)
class Given:
    steps: tuple[tuple[float, float], ...] = ()
    ingredients: tuple[str, ...] = ()

    @classmethod
    def of_rows(cls, rows: Iterable["Given"], where: str) -> "Given":
        """The rows of one table together."""
        steps: set[tuple[float, float]] = set()
        ingredients: dict[str, None] = {}
        for row in rows:
            steps.update(row.steps)
            ingredients |= dict.fromkeys(row.ingredients)
            _check_count(len(steps), "steps", MAX_STEPS, where)
            _check_count(len(ingredients), "ingredients", MAX_INGREDIENTS, where)
        return cls(tuple(sorted(steps)), tuple(ingredients))

    def __or__(self, other: "Given") -> "Given":
        """Two sources, of which the first wins."""
        return Given(self.steps or other.steps, self.ingredients or other.ingredients)


def sidecar_names(video: str, neighbours: Iterable[str]) -> list[str]:
    """For `tea.mp4`: `tea.json`, `tea.csv`, `tea.steps.csv`, `tea.ingredients.txt`, or these after its whole name."""
    stem, _, extension = video.rpartition(".")
    endings = r"(\.steps)?\.(json|csv|tsv)|\.ingredients\.(txt|json)"
    pattern = re.compile(rf"{re.escape(stem)}(?i:(\.{re.escape(extension)})?({endings}))")
    return sorted(filter(pattern.fullmatch, neighbours), key=lambda name: (-len(name), name))


def read_sidecar(file: Location) -> Given:
    where, lists_ingredients = str(file), ".ingredients." in file.name.lower()[-17:]
    if suffix(file) == ".txt":
        return Given(ingredients=_ingredients(read_text(file).replace("\r", "\n"), where))
    if suffix(file) != ".json":
        rows = records(file, GIVEN_COLUMNS, ("start", "end"), {})
        return Given.of_rows((given_in(cells, place) for place, cells in rows), where)
    content = read_json(file)
    if not isinstance(content, dict):
        content = {"ingredients" if lists_ingredients else "steps": content}
    return Given.of_rows([given_in(match_keys(content, GIVEN_COLUMNS), where)], where)


def stated_duration(file: Location) -> float | None:
    content = read_json(file) if suffix(file) == ".json" else None
    cells = match_keys(content, {"duration": ("duration",)}) if isinstance(content, dict) else {}
    return video_duration(cells.get("duration"), str(file))


def given_in(cells: Mapping[str, Any], where: str) -> Given:
    """From the cells of `GIVEN_COLUMNS`, any of which may be absent or blank."""
    steps = cells.get("steps") or []
    if isinstance(steps, str) and steps.startswith("["):
        check_nesting(steps, where)
        with suppress(ValueError):
            steps = json.loads(steps)
    if not isinstance(steps, list):
        raise UserError(f'{where}: write the steps as [[0, 12.5], ...] or [{{"start": 0, "end": 12.5}}, ...]')
    _check_count(len(steps), "steps", MAX_STEPS, where)
    if any(cells.get(name) not in (None, "") for name in ("start", "end")):
        steps = [*steps, [cells.get("start"), cells.get("end")]]
    return Given(tuple(_span(step, where) for step in steps), _ingredients(cells.get("ingredients"), where))


def _span(step: Any, where: str) -> tuple[float, float]:
    if isinstance(step, dict):
        cells = match_keys(step, GIVEN_COLUMNS)
        step = cells.get("steps") or [
            seconds(cells.get(name), f"{where}, a step's {name}") for name in ("start", "end")
        ]
    start, end = segment(step, where)
    if not 0 <= start < end:
        raise UserError(f"{where}: a step must start at 0 or later and end after that, not run from {start} to {end}")
    return start, end


def _ingredients(value: Any, where: str) -> tuple[str, ...]:
    names = tuple(filter(None, (" ".join(name.split()) for name in ingredient_cell(value, where))))
    if len(names) > MAX_INGREDIENTS:
        raise UserError(f"{where} lists {len(names)} ingredients, and the limit is {MAX_INGREDIENTS}")
    return names


def _check_count(count: int, unit: str, limit: int, where: str) -> None:
    if count > limit:
        raise UserError(f"{where} lists more than the limit of {limit:,} {unit} for one video")


def info_name(video: str, neighbours: Iterable[str]) -> str | None:
    stem = video.rpartition(".")[0]
    return next((name for name in neighbours if name.removeprefix(stem).lower() == INFO_ENDING), None)


def read_chapters(file: Location, duration: float) -> Given:
    """As steps of a video that lasts `duration`."""
    info = read_json(file)
    if not (isinstance(info, dict) and info.get("chapters")):
        return Given()
    stated = video_duration(info.get("duration"), str(file))
    if stated and abs(stated - duration) > _SAME_SECONDS:
        raise UserError(f"{file} describes {stated:g} seconds, and this file has {duration:g}, as after a cut")
    return Given.of_rows([given_in({"steps": info["chapters"]}, str(file))], str(file))
