"""Batch inference: an archive of videos to timed steps, captions and next steps."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from raycipe.errors import UserError
from raycipe.inference.archive import Archive
from raycipe.inference.collector import Collector, Tally
from raycipe.inference.config import InferConfig
from raycipe.inference.estimate import Estimate, estimate
from raycipe.inference.exports import write_exports
from raycipe.inference.lens import Lens
from raycipe.inference.lineup import Lineup
from raycipe.inference.orders import survey, with_tracks
from raycipe.inference.output import JOB, OutputFolder
from raycipe.inference.parcels import Order
from raycipe.inference.pipeline import Pipeline, Workload
from raycipe.inference.plan import Plan
from raycipe.inference.results import Failure, Job
from raycipe.inference.threads import map_in_threads
from raycipe.media.whisper import DEFAULT_WHISPER
from raycipe.runtime.fence import Fenced
from raycipe.runtime.location import Location, locate
from raycipe.runtime.preflight import preflight
from raycipe.runtime.progress import Progress
from raycipe.runtime.scratch_table import ScratchTable
from raycipe.runtime.store import Store, StoreLike, open_store

__all__ = ["InferConfig", "Inference", "TooManyFailures", "infer"]

log = logging.getLogger(__name__)

_SETTINGS = {"min_step", "sensitivity", "min_cooking", "k", "seed"}
_FAILURES_SHOWN = 10


@dataclass
class Inference(Tally):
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
    lineup = Lineup.of(config, store)
    cache = locate(config.cache).target() if config.cache else store.root / "features"
    source = locate(config.videos or config.features or "")
    source.check_link()
    source = source if source.is_file() else source.target()  # only a file's own name and neighbours matter
    archive = Archive(source, features=bool(config.features), skip=[output.root, cache, store.root])
    plan = _plan(config, store, cache, lineup)
    if _uses_chapters(config, output):
        plan.job.settings["chapters"] = True  # absent otherwise, as in folders from before the setting
    recorded = output.as_recorded(plan.job)
    conflicts = output.conflicts(recorded)
    if conflicts and not config.overwrite and output.has_results():
        raise UserError(
            f"{output.root} holds results that were made otherwise: {'; '.join(conflicts)}. Give another --out, "
            "or replace them with --overwrite. Either way, cached features are used again"
        )
    fence = Fenced(output.root)
    if not config.dry_run:
        preflight(writes=[output.root, plan.cache], nodes=False)
        recorded.exports = sorted({*config.exports, *(output.job().exports if OutputFolder.find(output.root) else ())})
        recorded.create(output.root / JOB)  # marks the folder as ours before anything else is in it
        # Before results are cleared, or an older job could add one of its own models' afterwards.
        fence = fence.claim(config.model_dump(mode="json"))
        output.begin(recorded, afresh=bool(conflicts))

    inference = Inference(out=str(output.root), models=[model.ref for model in plan.job.models])
    orders = _orders(archive, plan, recorded, output, inference)
    settled = inference.skipped + len(inference.failed)
    total = settled + len(orders)
    log.info("%d video(s): %d done before, %d to do", total, inference.skipped, len(orders))
    if len(orders):
        if lineup.encoder and lineup.encoder.precision and config.precision == "float32":
            lineup.encoder.use_float32()
        plan, own_precision = _equipped(plan, lineup), lineup.encoder.precision if lineup.encoder else None
        del lineup  # only the actors need weights from here on
        with Pipeline.start(plan) as pipeline:
            orders = _placed(orders, plan, _precision(config, own_precision, pipeline))
            if config.dry_run:
                inference.estimate, failures = estimate(pipeline, orders, Workload.of(orders))
                inference.failed += failures
            else:
                with Progress("Videos", total, "video", settled) as progress:
                    Collector(output, fence, inference, progress).finish(pipeline, orders, together=timed)
    inference.failed.sort(key=lambda failure: failure.path)
    if not config.dry_run:
        fence.check_fence()
        inference.exports = write_exports(output, recorded.exports)
        _check_failures(inference, total, config.max_failed)
    return inference


def _plan(config: InferConfig, store: Store, cache: Location, lineup: Lineup) -> Plan:
    encoder, bridge = lineup.stream.encoder, lineup.bridge(store)
    listens = config.videos and (lineup.reads_speech if config.whisper is None else config.whisper)
    whisper = (config.whisper if isinstance(config.whisper, str) else DEFAULT_WHISPER) if listens else None
    settings = config.model_dump(include=_SETTINGS) | {
        "fps": lineup.fps,
        "encoder": f"{encoder.name}@{encoder.revision}" if encoder else None,
        "whisper": whisper,
        "bridge": bridge.fingerprint if bridge else None,
    }
    job = Job(models=lineup.used, settings=settings, exports=[])
    return Plan(config, store, cache, job, encoder, lineup.stream.width, lineup.fps, whisper, bridge)


def _uses_chapters(config: InferConfig, output: OutputFolder) -> bool:
    if config.chapters is None and OutputFolder.find(output.root):
        return bool(output.job().settings.get("chapters"))
    return config.chapters is not False


def _equipped(plan: Plan, lineup: Lineup) -> Plan:
    if not (lineup.encoder and lineup.sees_meaning):
        log.info("These features cannot be compared with words, so nothing is left out and no ingredient is guessed")
        return plan
    return replace(plan, lens=Lens.of(lineup.encoder, lineup.guessable_ingredients(), plan.cache))


def _orders(
    archive: Archive, plan: Plan, recorded: Job, output: OutputFolder, inference: Inference
) -> ScratchTable[Order]:
    orders: ScratchTable[Order] = ScratchTable()
    for found in survey(archive, plan, recorded, output):
        if isinstance(found, Order):
            orders[found.path] = found
        elif isinstance(found, Failure):
            inference.failed.append(found)
            if not plan.config.dry_run:
                output.save_failure(found)
        else:
            inference.skipped += 1
    return orders


def _precision(config: InferConfig, own: str | None, pipeline: Pipeline) -> str | None:
    """One for the whole job. A worker without fast bfloat16 uses float32 in its place, but never the reverse."""
    if own is None:
        return None
    return config.precision if config.precision != "auto" else "bfloat16" if pipeline.gpus else own


def _placed(orders: Iterable[Order], plan: Plan, precision: str | None) -> ScratchTable[Order]:
    placed: ScratchTable[Order] = ScratchTable()
    for order in map_in_threads(lambda each: with_tracks(each, plan, precision), orders):
        placed[order.path] = order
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
