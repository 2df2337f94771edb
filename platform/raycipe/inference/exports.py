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

from raycipe.formats.results import VideoResult
from raycipe.inference.output import OutputFolder
from raycipe.storage.location import Location
from raycipe.storage.scratch_table import ScratchTable
from raycipe.utils.threads import map_in_threads

_ROW_GROUP = 1024
_TEXT, _NUMBER = pa.string(), pa.float64()
_STEP = {"start": _NUMBER, "end": _NUMBER, "caption": _TEXT, "next": pa.list_(_TEXT)}
_SCHEMA = pa.schema(
    {
        **dict.fromkeys(["path", "name"], _TEXT),
        "duration": _NUMBER,
        "steps": pa.list_(pa.struct(_STEP | {"confidence": _NUMBER, "transcript": _TEXT})),
        "left_out": pa.list_(pa.list_(_NUMBER)),
        **dict.fromkeys(["boundaries", "ingredients_source", "speech"], _TEXT),
        **dict.fromkeys(["ingredients", "notes", "models"], pa.list_(_TEXT)),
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
        f"{number}\n{clock(step.start)} --> {clock(step.end)}\n{html.escape(_one_line(step.caption), quote=False)}"
        for number, step in enumerate(result.steps, 1)
    ]
    return "\n\n".join(["WEBVTT", f"NOTE {html.escape(_credit(result), quote=False)}", *cues]) + "\n"


def as_markdown(result: VideoResult) -> str:
    def clock(seconds: float) -> str:
        return f"{round(seconds) // 60}:{round(seconds) % 60:02}"

    lines = [f"# {_literal(result.name)}", "", _literal(_credit(result)), ""]
    if result.ingredients:
        guessed = " (guessed from the picture)" * (result.ingredients_source == "guessed")
        lines += [f"## Ingredients{guessed}", "", *(f"- {_literal(name)}" for name in result.ingredients), ""]
    lines += ["## Steps" + " (times detected)" * (result.boundaries == "detected"), ""]
    for number, step in enumerate(result.steps, 1):
        caption = step.caption[:1].upper() + step.caption[1:]
        lines.append(f"{number}. {_literal(caption)} ({clock(step.start)} to {clock(step.end)})")
    if result.steps and result.steps[-1].next:
        lines += ["", "## What may come next", "", *(f"- {_literal(text)}" for text in result.steps[-1].next)]
    for note in result.notes:
        lines += ["", f"Note: {_literal(note)}"]
    return "\n".join(lines) + "\n"


def _credit(result: VideoResult) -> str:
    return _one_line(f"Model-written by {' and '.join(model.ref for model in result.models)}.")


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


def _file_a_video(suffix: str, render: Callable[[VideoResult], str]) -> Callable[[OutputFolder], Location]:
    def write(output: OutputFolder) -> Location:
        def write_one(result: VideoResult) -> None:
            output.export_file(result.path, suffix).write_bytes(_encodable(render(result)).encode())

        for _ in map_in_threads(write_one, output.results()):
            pass
        return output.root / "exports" / suffix

    return write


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
        bare = re.sub(r"\.[A-Za-z][A-Za-z0-9]{1,3}$", "", result.name)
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
    "vtt": _file_a_video("vtt", as_webvtt),
    "markdown": _file_a_video("md", as_markdown),
    "youcook2": _write_youcook2,
}
