"""The results in other formats. They are made anew from all results at the end of every job."""

import html
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from tempfile import TemporaryFile
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from raycipe.errors import UserError
from raycipe.formats.results import StepResult, VideoResult
from raycipe.inference.output import OutputFolder, file_key
from raycipe.media.video import is_video
from raycipe.storage.location import Location
from raycipe.storage.scratch_table import ScratchTable
from raycipe.utils.threads import map_in_threads

_ROW_GROUP = 1024
_CREDIT = "Model-written by"
_EXTENSION = re.compile(r"\.[A-Za-z][A-Za-z0-9]{1,3}$")
_UNSURE = 0.25
"""A caption with less confidence is marked."""
_LONGEST_NAME = 255
_TEXT, _NUMBER = pa.string(), pa.float64()
_STEP = {
    **{"start": _NUMBER, "end": _NUMBER, "caption": _TEXT, "next": pa.list_(_TEXT), "confidence": _NUMBER},
    **{"transcript": _TEXT, "caption_confidence": _NUMBER, "ingredients": pa.list_(_TEXT)},
}
_SCHEMA = pa.schema(
    {
        **dict.fromkeys(["path", "name"], _TEXT),
        "duration": _NUMBER,
        "steps": pa.list_(pa.struct(_STEP)),
        "left_out": pa.list_(pa.list_(_NUMBER)),
        **dict.fromkeys(["boundaries", "ingredients_source", "speech"], _TEXT),
        **dict.fromkeys(["ingredients", "notes", "models"], pa.list_(_TEXT)),
        "detected_by": _TEXT,
    },
    metadata={"format_version": str(VideoResult.FORMAT)},
)


def write_exports(output: OutputFolder, kinds: Iterable[str]) -> dict[str, str]:
    """Returns where each went."""
    return {kind: str(_WRITERS[kind](output)) for kind in kinds}


def as_webvtt(result: VideoResult) -> str:
    def clock(seconds: float) -> str:
        whole, milliseconds = divmod(round(seconds * 1000), 1000)
        return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}.{milliseconds:03}"

    cues = [
        f"{number}\n{clock(step.start)} --> {clock(step.end)}\n{html.escape(_instruction(step, number), quote=False)}"
        for number, step in enumerate(result.steps, 1)
    ]
    return "\n\n".join(["WEBVTT", f"NOTE {html.escape(_credit(result), quote=False)}", *cues]) + "\n"


def as_markdown(result: VideoResult) -> str:
    def clock(seconds: float) -> str:
        return f"{round(seconds) // 60}:{round(seconds) % 60:02}"

    lines = [f"# {_literal(_title(result))}", "", _literal(_credit(result)), ""]
    if result.ingredients:
        guessed = " (guessed)" * (result.ingredients_source == "guessed")
        lines += [f"## Ingredients{guessed}", "", *(f"- {_literal(name)}" for name in result.ingredients), ""]
    lines += ["## Steps" + " (times detected)" * (result.boundaries == "detected"), ""]
    for number, step in enumerate(result.steps, 1):
        text = _instruction(step, number)
        unsure = ", unsure" * (step.caption_confidence is not None and step.caption_confidence < _UNSURE)
        lines.append(
            f"{number}. {_literal(text[:1].upper() + text[1:])} ({clock(step.start)} to {clock(step.end)}{unsure})"
        )
        if step.caption and step.transcript:  # captions leave out the amounts
            lines.append(f"{' ' * len(f'{number}. ')}> {_literal(step.transcript)}")
    if result.steps and result.steps[-1].next:
        lines += ["", "## What may come next", "", *(f"- {_literal(text)}" for text in result.steps[-1].next)]
    for note in result.notes:
        lines += ["", f"Note: {_literal(note)}"]
    return "\n".join(lines) + "\n"


def as_schema_org(result: VideoResult) -> str:
    """A Recipe in JSON-LD, which may be pasted into a page's `<script>` as it is."""
    recipe = {
        "@context": "https://schema.org",
        "@type": "Recipe",
        "name": _title(result),
        "description": _credit(result) + " The ingredients are guessed." * (result.ingredients_source == "guessed"),
        "recipeIngredient": result.ingredients,
        "recipeInstructions": [
            {
                "@type": "HowToStep",
                "position": number,
                "text": _instruction(step, number),
                "video": {"@type": "Clip", "startOffset": step.start, "endOffset": step.end},
            }
            for number, step in enumerate(result.steps, 1)
        ],
        "video": {"@type": "VideoObject", "name": result.name, "duration": f"PT{round(result.duration)}S"},
    }
    return json.dumps(_encodable(recipe), indent=1).replace("<", "\\u003c") + "\n"


def _title(result: VideoResult) -> str:
    return _EXTENSION.sub("", result.name.rpartition("/")[2])


def _instruction(step: StepResult, number: int) -> str:
    return _one_line(step.caption or step.transcript or f"Step {number}")


def _credit(result: VideoResult) -> str:
    return _one_line(f"{_CREDIT} {' and '.join(model.ref for model in result.models) or 'Raycipe'}.")


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _literal(text: str) -> str:
    """Nothing in it is taken for Markdown or HTML."""
    return re.sub(r"([\\`*_\[\]<>&#|~!]|^[-+]|(?<=\d)[.)](?= |$))", r"\\\1", _one_line(text))


def _encodable(value: Any) -> Any:
    """A file name need not be UTF-8."""
    if isinstance(value, dict):
        return {key: _encodable(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_encodable, value))
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value


def _one_file_per_video(suffix: str, render: Callable[[VideoResult], str]) -> Callable[[OutputFolder], Location]:
    def write(output: OutputFolder) -> Location:
        def write_one(result: VideoResult) -> None:
            output.export_file(result.path, suffix).write_bytes(_encodable(render(result)).encode())

        for _ in map_in_threads(write_one, output.results()):
            pass
        return output.root / "exports" / suffix

    return write


def paired_subtitle_names(video: str) -> list[str]:
    """Those under which players look for a video's subtitles."""
    return [f"{video.rpartition('.')[0]}.vtt", f"{video}.vtt"]


def is_exported_webvtt(file: Location) -> bool:
    head = f"WEBVTT\n\nNOTE {_CREDIT}".encode()
    try:
        return file.read_part(0, len(head)) == head
    except UserError:  # whoever reads the file reports it
        return False


def _write_subtitles(output: OutputFolder) -> Location:
    """In the archive's own folders, so that the whole tree can be copied over it."""
    folder = output.root / "exports/subtitles"

    def places(result: VideoResult) -> list[str]:
        name = (result.path if is_video(result.path) else result.name).rpartition("/")[2]
        parents = [part for part in result.name.split("/")[:-1] if part.strip(".") and not part.endswith(":")]
        fitting = (each for each in paired_subtitle_names(name) if len(_encodable(each).encode()) <= _LONGEST_NAME)
        return ["/".join([*parents, each]) for each in fitting]

    uses: ScratchTable[int] = ScratchTable()
    for result in output.results():
        for place in places(result):
            uses[place.casefold()] = (uses.get(place.casefold()) or 0) + 1
    written: ScratchTable[bool] = ScratchTable()

    def placed() -> Iterator[tuple[Location, VideoResult]]:
        for result in output.results():
            own = (place for place in places(result) if uses.get(place.casefold()) == 1)
            file = folder / next(own, f"{file_key(result.path)}.vtt")
            written[file.uri] = True
            yield file, result

    for _ in map_in_threads(lambda pair: pair[0].write_bytes(_encodable(as_webvtt(pair[1])).encode()), placed()):
        pass
    for info in folder.files():
        if info.location.uri not in written and is_exported_webvtt(info.location):
            info.location.delete()
    return folder


@contextmanager
def _spooled(target: Location) -> Iterator[IO[bytes]]:
    with TemporaryFile() as file:
        yield file
        file.seek(0)
        target.write_from(file)


def _write_parquet(output: OutputFolder) -> Location:
    target, results = output.root / "exports/results.parquet", output.results()
    with _spooled(target) as file, pq.ParquetWriter(file, _SCHEMA) as writer:
        while group := list(islice(results, _ROW_GROUP)):
            rows = [result.model_dump() | {"models": [model.ref for model in result.models]} for result in group]
            writer.write_table(pa.Table.from_pylist(_encodable(rows), _SCHEMA))
    return target


def _write_youcook2(output: OutputFolder) -> Location:
    """A video's id is its name without folders and extension, or with them as far as needed to tell it from others."""

    def ids(result: VideoResult) -> list[str]:
        bare = _EXTENSION.sub("", result.name)
        return list(dict.fromkeys([bare.rpartition("/")[2], bare, result.name, result.path]))

    uses: ScratchTable[int] = ScratchTable()
    for result in output.results():
        for id_ in ids(result):
            uses[id_] = (uses.get(id_) or 0) + 1
    target, models = output.root / "exports/youcook2.json", [model.ref for model in output.job().models]
    head = {"version": "VERSION 1.0", "format_version": 1, "external_data": {"used": True, "details": models}}
    with _spooled(target) as file:
        file.write(json.dumps(head)[:-1].encode() + b', "results": {')
        for index, result in enumerate(output.results()):
            id_ = next((id_ for id_ in ids(result) if uses.get(id_) == 1), result.path)
            steps = [{"sentence": step.caption, "timestamp": [step.start, step.end]} for step in result.steps]
            file.write(f"{',' * bool(index)}\n{json.dumps(id_)}: {json.dumps(steps)}".encode())
        file.write(b"\n}}\n")
    return target


_WRITERS = {
    "parquet": _write_parquet,
    "vtt": _one_file_per_video("vtt", as_webvtt),
    "markdown": _one_file_per_video("md", as_markdown),
    "youcook2": _write_youcook2,
    "jsonld": _one_file_per_video("jsonld", as_schema_org),
    "subtitles": _write_subtitles,
}
