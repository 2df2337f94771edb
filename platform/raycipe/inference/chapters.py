"""The chapters in the `.info.json` that yt-dlp saves beside a video."""

from collections.abc import Iterable

from raycipe.data.readers.annotations import video_duration
from raycipe.data.readers.files import read_json
from raycipe.data.readers.yt_dlp import INFO_ENDING
from raycipe.errors import UserError
from raycipe.inference.given import Given, given_in
from raycipe.runtime.location import Location

_SAME_SECONDS = 3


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
