"""Where each stream of a new dataset comes from: which encoder on which device, or files."""

import logging

from raycipe.data.footage_search import FoundFootage
from raycipe.data.options import PrepareConfig
from raycipe.data.readers.annotations import VIDEO_STREAM
from raycipe.data.staging import FootagePlan, Staged
from raycipe.data.totals import Totals
from raycipe.errors import UserError
from raycipe.media.video import DEFAULT_FPS, Limits
from raycipe.media.whisper import Transcriber
from raycipe.runtime.cuda import usable_gpus
from raycipe_models.corpus import EncoderInfo, StreamInfo
from raycipe_models.encoders.frames import DEFAULT_FRAME_ENCODER, sees_frames
from raycipe_models.encoders.loading import WEIGHTLESS, load_encoder, load_frame_encoder

log = logging.getLogger(__name__)


def choose_encoders(
    encoder: str, found: FoundFootage, config: PrepareConfig
) -> tuple[EncoderInfo | None, FootagePlan | None]:
    """For text and for footage, where there is any. They are loaded here so as to fail before any long work."""
    has_text = config.speech or found.videos or not config.text_features
    of_text = load_encoder(encoder).info if has_text else None
    if not found.files:
        return of_text, None
    serves_both = sees_frames(of_text) or encoder == "hashing"
    name = config.frame_encoder or (encoder if serves_both else DEFAULT_FRAME_ENCODER)
    log.info("Encoding %s with %s", "video files" if found.videos else "pictures", name)
    if config.whisper:
        Transcriber(config.whisper)
    return of_text, FootagePlan(
        encoder=load_frame_encoder(name).info,
        frame_rate=(config.fps or DEFAULT_FPS) if found.videos else None,
        whisper=config.whisper,
        limits=Limits(config.max_seconds, config.max_side),
    )


def gpus_per_worker(staged: Staged, config: PrepareConfig) -> float | None:
    """None leaves it to the cluster."""
    encoders = [staged.encoder, staged.footage.encoder if staged.footage else None]
    if not config.whisper and all(info.name in WEIGHTLESS for info in encoders if info):
        return 0
    if config.workers == 0 and config.gpus_per_worker is None:
        return float(usable_gpus() > 0)
    return config.gpus_per_worker


def check_streams(staged: Staged, space: str | None) -> None:
    widths = staged.stream_widths
    if staged.footage and VIDEO_STREAM in widths:
        raise UserError("some sources come with video features and others with footage. Prepare them apart")
    if space and not widths:
        raise UserError("--feature-space names the space of feature files. Give --text-features or --features too")
    if space and len(set(widths.values())) > 1:
        found = " and ".join(f"{name} is {width} wide" for name, width in widths.items())
        raise UserError(f"the features cannot share the space {space!r}: {found}. Leave out --feature-space")


def described_streams(staged: Staged, totals: Totals, space: str | None) -> dict[str, StreamInfo]:
    """Those that some step has. `space` labels the ones that came as files."""
    streams = {name: info for name, info in totals.streams(staged.encoder).items() if name in totals.filled}
    for name, info in streams.items():
        if name in staged.stream_widths:
            info.encoder, info.space = None, space
        elif name == VIDEO_STREAM and staged.footage:
            info.encoder, info.frame_rate = staged.footage.encoder, staged.footage.frame_rate
    return streams
