"""The second pass's work on pictures and video files."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

import numpy as np

from raycipe.data.manifest import Tally
from raycipe.data.readers.annotations import VIDEO_STREAM, step_place
from raycipe.data.readers.base import Adjusted, Media, Reading, Unusable
from raycipe.data.readers.segments import fit_segment, has_footage, span
from raycipe.data.readers.video_files import set_transcripts
from raycipe.data.staging import FootagePlan
from raycipe.errors import UserError
from raycipe.media.decoder import Decoder, local_video
from raycipe.media.features import video_features
from raycipe.media.pictures import BadPicture, read_picture
from raycipe.media.video import BadVideo
from raycipe.media.whisper import Transcriber
from raycipe.runtime.location import locate
from raycipe_models.encoders.base import SentenceEncoder
from raycipe_models.encoders.frames import FrameEncoder
from raycipe_models.encoders.loading import reload_frame_encoder
from raycipe_models.records import Procedure


class Footage:
    def __init__(self, plan: FootagePlan, of_text: SentenceEncoder | None, device: str) -> None:
        self.plan, self.device = plan, device
        self.decoder = Decoder(plan.limits)
        if isinstance(of_text, FrameEncoder) and of_text.info == plan.encoder:
            self.encoder = of_text
        else:
            self.encoder = reload_frame_encoder(plan.encoder, device)

    @cached_property
    def transcriber(self) -> Transcriber:
        assert self.plan.whisper is not None
        return Transcriber(self.plan.whisper, self.device)

    def encode(
        self, procedures: Sequence[Procedure], media: Sequence[Media], dropped: Tally, adjusted: Tally
    ) -> list[Procedure]:
        """The usable records, with their `video` stream."""
        kept = []
        for procedure, files in zip(procedures, media, strict=True):
            for result in self._video(procedure, files) if files.video else self._stills(procedure, files):
                if isinstance(result, Procedure):
                    kept.append(result)
                else:
                    (dropped if isinstance(result, Unusable) else adjusted).add(result.reason, result.where)
        return kept

    def _stills(self, procedure: Procedure, media: Media) -> Reading:
        """One row a picture. A step whose pictures cannot be read lacks the stream."""
        frames, owners = [], []
        for index, places in media.pictures.items():
            for place in places:
                try:
                    frames.append(read_picture(locate(place), self.encoder.info))
                    owners.append(index)
                except BadPicture as error:
                    yield Adjusted("unreadable_picture", str(error))
        if frames:
            rows = self.encoder.encode_frames(np.stack(frames))
            for index in set(owners):
                procedure.steps[index].streams[VIDEO_STREAM] = rows[np.equal(owners, index)]
        yield procedure

    def _video(self, video: Procedure, media: Media) -> Reading:
        assert media.video is not None
        with ExitStack() as stack:
            try:
                path = stack.enter_context(local_video(locate(media.video)))
            except BadVideo as error:
                # The driver saw this file. A dataset never changes, so a passing fault must not shape it.
                raise UserError(
                    f"{media.video}: {error}. Every node must be able to read the videos. Run again to continue"
                ) from None
            try:
                yield from self._decoded(video, path, media)
            except BadVideo as error:
                yield Unusable("bad_video", f"{media.video}: {error}")

    def _decoded(self, video: Procedure, path: Path, media: Media) -> Reading:
        assert self.plan.frame_rate is not None
        features = video_features(path, self.decoder, self.encoder, self.plan.frame_rate)
        if not any(len(features.step_rows(*span(step))) for step in video.steps):
            raise BadVideo(f"it lasts {features.duration:g} seconds, and none of its steps lies within them")
        if features.unconverted_hdr:
            yield Adjusted("unconverted_hdr", str(media.video))
        video.duration = features.duration
        for index, step in enumerate(video.steps):
            if has_footage(step) and (reason := fit_segment(step, video.duration)):
                yield Adjusted(reason, step_place(video, index))
            if len(rows := features.step_rows(*span(step))):
                step.streams[VIDEO_STREAM] = rows.copy()
        if media.transcribe:
            cues = []
            for chunk in self.decoder.sound(path):
                cues += self.transcriber.hear(chunk)
                if chunk.ending and chunk.ending.fault:
                    yield Adjusted("unreadable_sound", f"{media.video}: {chunk.ending.fault}")
            yield from set_transcripts(video, cues)
        yield video
