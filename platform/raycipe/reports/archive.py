"""The page of an archive's results. The videos are data in the page, and a script draws those in view."""

import base64
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

from raycipe.formats.results import VideoResult
from raycipe.inference.output import OutputFolder, file_key
from raycipe.media.video import is_video
from raycipe.reports.page import Page, Part, Section, duration
from raycipe.reports.tables import Row, Table
from raycipe.storage.location import Location
from raycipe.utils.terminal import Progress
from raycipe.utils.threads import map_in_threads

LISTED_VIDEOS = 50_000
THUMBNAILS = 1500
LISTED_FAILURES = 500
_TRANSCRIPT_LENGTH = 300


def archive_page(folder: OutputFolder, limit: int | None) -> Page:
    limit, job = limit or LISTED_VIDEOS, folder.job()
    # One listing, where asking for each video's thumbnails would take a request a video.
    pictured = set((folder.root / "thumbnails").children())
    videos: list[dict[str, Any]] = []
    texts: dict[str, int] = {}
    pictures: list[tuple[dict[str, Any], Location]] = []
    totals: Counter[str] = Counter()
    with Progress("reading results", None, "videos") as progress:
        for result in folder.results():
            progress.advance()
            totals.update(videos=1, steps=len(result.steps), milliseconds=round(1000 * result.duration))
            if len(videos) < limit:
                videos.append(_video(result, texts))
                files = folder.thumbnails(result) if file_key(result.path) in pictured else {}
                pictures += [(step, files[index]) for index, step in enumerate(videos[-1]["steps"]) if index in files]
    kept = pictures[:THUMBNAILS]
    for (step, _), jpeg in zip(kept, map_in_threads(_read, [file for _, file in kept]), strict=True):
        step["picture"] = base64.b64encode(jpeg).decode()
    # Those with pictures come first, as they show the most.
    videos.sort(key=lambda video: (not any("picture" in step for step in video["steps"]), video["name"].casefold()))

    failures = _failures(folder)
    warnings = []
    if synthetic := ", ".join(model.ref for model in job.models if model.synthetic):
        warnings.append(f"{synthetic} learned on synthetic data: the text says nothing about real cooking.")
    if totals["videos"] > limit:
        warnings.append(f"This page holds {limit:,} of {totals['videos']:,} videos. A larger --limit adds the others.")
    facts = {
        "Videos": f"{totals['videos']:,}",
        "Length": duration(totals["milliseconds"] / 1000),
        "Steps": f"{totals['steps']:,}",
        "Failed": f"{len(failures):,}",
        "Steps by": ", ".join(model.ref for model in job.models if "steps" in model.writes),
        "Captions by": ", ".join(model.ref for model in job.models if "caption" in model.writes),
        "Next steps by": ", ".join(model.ref for model in job.models if "next" in model.writes),
    }
    sections = [Section("Videos", part=Part("videos", {"videos": videos, "texts": list(texts)}))]
    if failures:
        note = f"The first {LISTED_FAILURES} are shown; --out FILE.csv has all." * (len(failures) > LISTED_FAILURES)
        sections.append(
            Section("Failures", tables=[Table(f"{len(failures):,} failed", failures[:LISTED_FAILURES], note)])
        )
    return Page("Archive", folder.root.name, facts, sections, warnings, script="archive.js")


def _read(file: Location) -> bytes:
    return file.read_bytes()


def _video(result: VideoResult, texts: dict[str, int]) -> dict[str, Any]:
    """Sentences recur, so each is stored once, and a step holds its number in `texts`."""

    def number(text: str) -> int:
        return texts.setdefault(text, len(texts))

    def shortened(text: str) -> str:
        return text[:_TRANSCRIPT_LENGTH] + "…" * (len(text) > _TRANSCRIPT_LENGTH)

    return {
        "name": result.name,
        "path": result.path,
        "file": Path(result.path).as_uri() if Path(result.path).is_absolute() and is_video(result.path) else None,
        "duration": round(result.duration, 1),
        "ingredients": result.ingredients,
        "guessed": result.ingredients_source == "guessed",
        "boundaries": result.boundaries,
        "notes": [number(note) for note in result.notes],
        "steps": [
            {
                "span": [round(step.start, 1), round(step.end, 1)],
                "caption": number(step.caption),
                "next": [number(text) for text in step.next],
                "heard": number(shortened(step.transcript or "")),
                "confidence": round(step.confidence, 2),
                "captionConfidence": step.caption_confidence and round(step.caption_confidence, 2),
            }
            for step in result.steps
        ],
    }


def _failures(folder: OutputFolder) -> list[Row]:
    return [{"Path": failure.path, "Reason": failure.reason} for failure in folder.failures()]


def archive_tables(folder: OutputFolder, limit: int | None) -> Page:
    """A row for each step, and one for a video without any."""
    rows: list[Row] = []
    for result in islice(folder.results(), limit):
        steps: list[Row] = [
            {
                "Step": number,
                "Start": step.start,
                "End": step.end,
                "Caption": step.caption,
                "Confidence": step.confidence,
                "Next": " | ".join(step.next),
                "Caption confidence": step.caption_confidence,
            }
            for number, step in enumerate(result.steps, 1)
        ]
        rows += [{"Path": result.path, "Video": result.name, **step} for step in steps or [{}]]
    tables = [Table("Steps", rows), Table("Failures", _failures(folder))]
    return Page("Archive", folder.root.name, {}, [], exported=[Section("Results", tables=tables)])
