"""The `video` stream, from feature files that were extracted elsewhere."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from math import ceil, floor, isclose

import numpy as np

from raycipe.data.options import PrepareConfig
from raycipe.data.readers.annotations import VIDEO_STREAM, fit_segment, has_footage, id_spellings, span, step_place
from raycipe.data.readers.base import Adjusted, Reading, Unusable
from raycipe.data.readers.durations import Duration, is_duration_file, read_durations
from raycipe.data.readers.feature_files import BadFeatures, FeatureFiles, Features, Findings, MissingFeatures
from raycipe.errors import UserError
from raycipe.formats.files import visible_files
from raycipe.storage.location import Location, locate
from raycipe_models.records import Procedure

# Extractors lose a row or two at the end of a video, which is no cause to report its last step.
_SPARE_ROWS = 2

log = logging.getLogger(__name__)

_LENGTH_TOLERANCE = 0.1


def clip_rows(start: float, end: float, row_seconds: float, rows: int) -> slice:
    """SVPC's rule: from the row at or before the start to the row at or after the end, and at least two."""
    last = min(ceil(end / row_seconds), rows - 1)
    first = min(floor(start / row_seconds), last - 1)
    return slice(max(first, 0), last + 1)


def deal_step_rows(video: Procedure, rows: np.ndarray) -> None:
    for index, step in enumerate(video.steps):
        if has_footage(step):
            step.streams[VIDEO_STREAM] = rows[index : index + 1]


def deal_frame_rows(video: Procedure, rows: np.ndarray, row_seconds: float) -> Iterator[Adjusted]:
    covered = (len(rows) + _SPARE_ROWS) * row_seconds
    for index, step in enumerate(video.steps):
        if not has_footage(step):
            continue
        start, end = span(step)
        if start >= covered:
            yield Adjusted("segment_outside_features", step_place(video, index))
            continue
        if end > covered:
            yield Adjusted("segment_clipped_to_features", step_place(video, index))
        # A copy, so that the rest of the video can be freed.
        step.streams[VIDEO_STREAM] = rows[clip_rows(start, end, row_seconds, len(rows))].copy()


def attach_features(records: Reading, config: PrepareConfig) -> Reading:
    """Fill each step's `video` stream from `config.features`.

    Faults are raised together, after the last record. From the first one on, videos are checked and no longer
    passed on, so that nothing is encoded in vain.
    """
    if config.features is None:
        return records
    if config.feature_rows == "step" and config.feature_fps:
        raise UserError("--feature-fps is for per-frame features. Leave it out, or leave out --feature-rows step")
    source = locate(config.features)
    files = [info.location for info in visible_files(source)]
    return _attach(records, config, source, files, _durations(config, files))


def _attach(
    records: Reading,
    config: PrepareConfig,
    source: Location,
    files: Sequence[Location],
    durations: Mapping[str, Duration],
) -> Reading:
    findings = Findings(config.skip_missing_features)
    with ExitStack() as stack:
        arrays = FeatureFiles(source, files, stack)
        for record in records:
            if not isinstance(record, Procedure):
                yield record
                continue
            duration = next((durations[id_] for id_ in id_spellings(record.id) if id_ in durations), None)
            try:
                changes = _fill(record, arrays.read(record.id), duration, config, findings)
            except MissingFeatures as error:
                findings.missing.append(str(error))
                if config.skip_missing_features:
                    yield Unusable("missing_features", str(error))
            except BadFeatures as error:
                findings.faults.append(str(error))
            else:
                if findings.clean:
                    yield from changes
                    yield record
    findings.raise_faults(source, arrays.unreadable)
    if findings.per_frame:
        log.info("Took the rows in %s for frames, spread evenly over each video", source)
    elif findings.per_step:
        log.info("Took the rows in %s for steps, as each video has one a step", source)


def _durations(config: PrepareConfig, feature_files: Sequence[Location]) -> dict[str, Duration]:
    if config.durations is not None:
        return read_durations([locate(config.durations)])
    if beside_features := list(filter(is_duration_file, feature_files)):
        return read_durations(beside_features)
    in_sources = (file.location for source in config.sources for file in locate(source).files())
    return read_durations(filter(is_duration_file, in_sources))


def _fill(
    video: Procedure,
    features: Features | None,
    duration: Duration | None,
    config: PrepareConfig,
    findings: Findings,
) -> list[Adjusted]:
    if features is None:
        own = [step.streams[VIDEO_STREAM] for step in video.steps if VIDEO_STREAM in step.streams]
        if not own:
            raise MissingFeatures(f"video {video.id} has no features")
        findings.widths[own[0].shape[1:]].append(f"video {video.id}, whose features came with its steps,")
        return []
    findings.widths[features.widths].append(features.place)
    if not features.rows.any():
        log.warning("%s holds nothing but zeros", features.place)
    for step in video.steps:
        step.streams.pop(VIDEO_STREAM, None)
    changes = list(_adopt_duration(video, duration))
    if _is_per_step(video, features, config, findings):
        deal_step_rows(video, features.rows)
    else:
        changes += deal_frame_rows(video, features.rows, _row_seconds(video, features, duration, config))
    return changes


def _adopt_duration(video: Procedure, duration: Duration | None) -> Iterator[Adjusted]:
    if video.duration is None and duration is not None:
        video.duration = duration.seconds
        for index, step in enumerate(video.steps):
            if has_footage(step) and (reason := fit_segment(step, video.duration)):
                yield Adjusted(reason, step_place(video, index))


def _is_per_step(video: Procedure, features: Features, config: PrepareConfig, findings: Findings) -> bool:
    rows, steps = len(features.rows), len(video.steps)
    counts = f"{features.place} has {rows} rows for {steps} steps"
    if config.feature_rows == "step":
        if rows != steps:
            raise BadFeatures(f"{counts}, and --feature-rows step needs one a step")
        return True
    if config.feature_rows == "frame" or config.feature_fps or features.is_pair:
        return False
    if rows < steps:
        raise BadFeatures(f"{counts}. If its rows are frames, give --feature-fps or --feature-rows frame")
    if rows > steps and video.duration is None:
        raise BadFeatures(
            f"{counts}. If its rows are frames, give their rate with --feature-fps, "
            "or the video's length with --durations"
        )
    (findings.per_step if rows == steps else findings.per_frame).append(counts)
    return rows == steps


def _row_seconds(video: Procedure, features: Features, duration: Duration | None, config: PrepareConfig) -> float:
    if config.feature_fps:
        row_seconds = 1 / config.feature_fps
    elif features.is_pair:
        if duration is None or duration.row_seconds is None:
            raise BadFeatures(
                f"{features.place} needs the video's duration and frame count. Give a file of "
                "video,duration,frames with --durations, or a fixed rate with --feature-fps"
            )
        row_seconds = duration.row_seconds
    elif video.duration is None:
        raise BadFeatures(
            f"{features.place} has no known rate. Give it with --feature-fps, or the video's length with --durations"
        )
    else:
        return video.duration / len(features.rows)
    length = len(features.rows) * row_seconds
    if video.duration and not isclose(length, video.duration, rel_tol=_LENGTH_TOLERANCE, abs_tol=3 * row_seconds):
        log.warning(
            "%s spans %.0f seconds at %.3g rows a second, but the video lasts %.0f. Check the rate",
            features.place,
            length,
            1 / row_seconds,
            video.duration,
        )
    return row_seconds
