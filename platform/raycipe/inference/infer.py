"""Batch inference: an archive of videos to timed steps, captions and next steps."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from raycipe.cluster.checks import preflight
from raycipe.errors import UserError
from raycipe.formats.results import Failure, OutputRecord
from raycipe.inference.archive import Archive
from raycipe.inference.config import InferConfig
from raycipe.inference.exports import write_exports
from raycipe.inference.frame_classifier import FrameClassifier
from raycipe.inference.models import ModelSet
from raycipe.inference.output import JOB, OutputFolder
from raycipe.inference.pending import survey, with_tracks
from raycipe.inference.pipeline import Backlog, Collector, Counts, Estimate, Pipeline, estimate
from raycipe.inference.work import JobSetup, WorkItem
from raycipe.media.whisper import DEFAULT_WHISPER
from raycipe.storage.fence import Fenced
from raycipe.storage.location import Location, locate
from raycipe.storage.scratch_table import ScratchTable
from raycipe.storage.store import Store, StoreLike, open_store
from raycipe.utils.terminal import Progress
from raycipe.utils.threads import map_in_threads

log = logging.getLogger(__name__)

_SETTINGS = {"min_step", "sensitivity", "min_cooking", "k", "seed"}
_FAILURES_SHOWN = 10


@dataclass
class Inference(Counts):
    out: str = ""
    models: list[str] = field(default_factory=list)
    exports: dict[str, str] = field(default_factory=dict)
    estimate: Estimate | None = None
    """Of a dry run that has anything to do."""


class TooManyFailures(UserError):
    """Raised once every other video is finished."""

    inference: Inference


def infer(config: InferConfig, store: StoreLike = None, *, timed: bool = False) -> Inference:
    """Describe every video that has no up-to-date result in `config.out`.

    With `timed`, no video is taken up until all actors have started, so that `seconds` holds none of the start-up.
    """
    store, output = open_store(store), OutputFolder(locate(config.out).target())
    model_set = ModelSet.of(config, store)
    cache = locate(config.cache).target() if config.cache else store.root / "features"
    source = locate(config.source)
    source.check_link()
    source = source if source.is_file() else source.target()  # only a file's own name and neighbours matter
    archive = Archive(source, config.kind, skip=[output.root, cache, store.root])
    setup = _setup(config, store, cache, model_set)
    setup.job.settings |= _later_settings(config, output, model_set)
    recorded = output.as_recorded(setup.job)
    conflicts = output.conflicts(recorded)
    if conflicts and not config.overwrite and output.has_results():
        raise UserError(
            f"{output.root} holds results that were made otherwise: {'; '.join(conflicts)}. Give another --out, "
            "or replace them with --overwrite. Either way, cached features are used again"
        )
    fence = Fenced(output.root)
    if not config.dry_run:
        preflight(writes=[output.root, setup.cache], nodes=False)
        recorded.exports = sorted({*config.exports, *(output.job().exports if OutputFolder.find(output.root) else ())})
        recorded.create(output.root / JOB)  # marks the folder as ours before anything else is in it
        # Before results are cleared, or an older job could add one of its own models' afterwards.
        fence = fence.claim(config.model_dump(mode="json"))
        output.begin(recorded, afresh=bool(conflicts))

    inference = Inference(out=str(output.root), models=[model.ref for model in setup.job.models])
    items = _pending(archive, setup, recorded, output, inference)
    settled = inference.skipped + len(inference.failed)
    total = settled + len(items)
    log.info("%d video(s): %d done before, %d to do", total, inference.skipped, len(items))
    if len(items):
        if model_set.encoder and model_set.encoder.precision and config.precision == "float32":
            model_set.encoder.use_float32()
        setup, own_precision = _equipped(setup, model_set), model_set.encoder.precision if model_set.encoder else None
        del model_set  # only the actors need weights from here on
        with Pipeline.start(setup) as pipeline:
            items = _placed(items, setup, _precision(config, own_precision, pipeline))
            if config.dry_run:
                inference.estimate, failures = estimate(pipeline, items, Backlog.of(items))
                inference.failed += failures
            else:
                with Progress("Videos", total, "video", settled) as progress:
                    Collector(output, fence, inference, progress).finish(pipeline, items, together=timed)
    inference.failed.sort(key=lambda failure: failure.path)
    if not config.dry_run:
        fence.check_fence()
        inference.exports = write_exports(output, recorded.exports)
        _check_failures(inference, total, config.max_failed)
    return inference


def setup_for_new_folder(config: InferConfig, store: Store, folder: Location, model_set: ModelSet) -> JobSetup:
    setup = _setup(config, store, folder, model_set)
    setup.job.settings |= _later_settings(config, OutputFolder(folder), model_set)
    return _equipped(setup, model_set)


def _setup(config: InferConfig, store: Store, cache: Location, model_set: ModelSet) -> JobSetup:
    encoder, bridge = model_set.stream.encoder, model_set.bridge(store, config.bank_size)
    listens = config.videos and (model_set.wants_speech if config.whisper is None else config.whisper)
    whisper = (config.whisper if isinstance(config.whisper, str) else DEFAULT_WHISPER) if listens else None
    settings = config.model_dump(include=_SETTINGS) | {
        "fps": model_set.fps,
        "encoder": f"{encoder.name}@{encoder.revision}" if encoder else None,
        "whisper": whisper,
        "bridge": bridge.fingerprint if bridge else None,
    }
    job = OutputRecord(models=model_set.used, settings=settings, exports=[])
    return JobSetup(config, store, cache, job, encoder, model_set.stream.width, model_set.fps, whisper, bridge)


def _later_settings(config: InferConfig, output: OutputFolder, model_set: ModelSet) -> dict[str, Any]:
    """The settings that the first release lacked: as asked, else as the output folder has them, else the defaults.

    One is recorded only if it differs from what the first release did, so that its folders still match.
    """
    first = {"chapters": False, "subtitle_tracks": False, "steer": "video", "key_frames": False}
    key_frames = bool(config.videos) and model_set.sees_meaning and not model_set.needs_every_frame
    usual = {"chapters": True, "subtitle_tracks": True, "steer": "none", "key_frames": key_frames}
    if config.key_frames and (dense := model_set.needs_every_frame):
        raise UserError(f"{dense[0]} was trained on every frame, and needs them all. Leave out --key-frames")
    settings = first | output.job().settings if OutputFolder.find(output.root) else usual
    settings |= config.model_dump(include=set(first), exclude_none=True)
    return {key: settings[key] for key in first if settings[key] != first[key]}


def _equipped(setup: JobSetup, model_set: ModelSet) -> JobSetup:
    if not (model_set.encoder and model_set.sees_meaning):
        if not setup.config.transcripts:
            log.info("These features cannot be compared with words, so every scene counts as cooking")
        return setup
    return replace(
        setup, classifier=FrameClassifier.of(model_set.encoder, model_set.guessable_ingredients(), setup.cache)
    )


def _pending(
    archive: Archive, setup: JobSetup, recorded: OutputRecord, output: OutputFolder, inference: Inference
) -> ScratchTable[WorkItem]:
    items: ScratchTable[WorkItem] = ScratchTable()
    for found in survey(archive, setup, recorded, output):
        if isinstance(found, WorkItem):
            items[found.path] = found
        elif isinstance(found, Failure):
            inference.failed.append(found)
            if not setup.config.dry_run:
                output.save_failure(found)
        else:
            inference.skipped += 1
    return items


def _precision(config: InferConfig, own: str | None, pipeline: Pipeline) -> str | None:
    """The encoder's precision for the whole job. A worker without fast bfloat16 falls back to float32."""
    if own is None:
        return None
    return config.precision if config.precision != "auto" else "bfloat16" if pipeline.actors.gpus else own


def _placed(items: Iterable[WorkItem], setup: JobSetup, precision: str | None) -> ScratchTable[WorkItem]:
    placed: ScratchTable[WorkItem] = ScratchTable()
    for item in map_in_threads(lambda each: with_tracks(each, setup, precision), items):
        placed[item.path] = item
    return placed


def _check_failures(inference: Inference, total: int, allowed: float) -> None:
    if len(inference.failed) / total > allowed:
        shown = "".join(f"\n  {failure.path}: {failure.reason}" for failure in inference.failed[:_FAILURES_SHOWN])
        error = TooManyFailures(
            f"{len(inference.failed)} of {total} videos failed, which is more than --max-failed {allowed:g} allows. "
            f"The others are finished, and {inference.out}/failures has every reason:{shown}"
        )
        error.inference = inference
        raise error
