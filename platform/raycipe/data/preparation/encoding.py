"""The second pass of preparation: tokenise one staged shard, and encode its sentences, pictures and videos."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from raycipe.data.manifest import Tally
from raycipe.data.preparation.shards import write_shard
from raycipe.data.preparation.staging import MediaPlan, Staged, StagedShard, read_staged, staged_media
from raycipe.data.readers.annotations import VIDEO_STREAM, fit_segment, has_footage, span, step_place
from raycipe.data.readers.base import Adjusted, Media, Reading, Unusable
from raycipe.data.readers.video_files import set_transcripts
from raycipe.data.text_columns import TEXT_STREAMS, token_column, vector_column
from raycipe.errors import UserError
from raycipe.media.decoder import Decoder, local_video
from raycipe.media.features import PICTURES, step_pictures, video_features
from raycipe.media.pictures import BadPicture, read_picture
from raycipe.media.video import BadVideo
from raycipe.media.whisper import Transcriber
from raycipe.storage.location import Location, locate
from raycipe_models.encoders.base import SentenceEncoder
from raycipe_models.encoders.frames import FrameEncoder
from raycipe_models.encoders.loading import reload_encoder, reload_frame_encoder
from raycipe_models.pictures import PICTURE_STREAM, PICTURE_WIDTH, picture_row
from raycipe_models.records import STREAM_PREFIX, Procedure, from_table, to_table
from raycipe_models.seeds import derive_seed


class MediaEncoder:
    def __init__(self, plan: MediaPlan, of_text: SentenceEncoder | None, device: str) -> None:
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
        frames, owners, readable = [], [], defaultdict(list)
        for index, places in media.pictures.items():
            for place in places:
                try:
                    frames.append(read_picture(locate(place), self.encoder.info))
                    owners.append(index)
                    readable[index].append(place)
                except BadPicture as error:
                    yield Adjusted("unreadable_picture", str(error))
        if frames:
            rows = self.encoder.encode_frames(np.stack(frames))
            for index in set(owners):
                procedure.steps[index].streams[VIDEO_STREAM] = rows[np.equal(owners, index)]
        for index, places in readable.items() if self.plan.keep_pictures else ():
            pixels = read_picture(locate(places[len(places) // 2]), PICTURES)
            procedure.steps[index].streams[PICTURE_STREAM] = picture_row(pixels)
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
        if self.plan.keep_pictures:
            for index, row in step_pictures(path, self.decoder, list(map(span, video.steps))).items():
                video.steps[index].streams[PICTURE_STREAM] = row
        if media.transcribe:
            cues = []
            for chunk in self.decoder.sound(path):
                cues += self.transcriber.hear(chunk)
                if chunk.ending and chunk.ending.fault:
                    yield Adjusted("unreadable_sound", f"{media.video}: {chunk.ending.fault}")
            yield from set_transcripts(video, cues)
        yield video


class ShardEncoder:
    def __init__(self, root: Location, work: str, staged: Staged, shuffle_features: bool, device: str) -> None:
        self.root, self.work, self.staged, self.shuffle_features = root, work, staged, shuffle_features
        self.encoder = reload_encoder(staged.encoder, device) if staged.encoder else None
        self.footage = MediaEncoder(staged.footage, self.encoder, device) if staged.footage else None
        self.widths = staged.stream_widths | ({VIDEO_STREAM: self.footage.encoder.width} if self.footage else {})
        if staged.footage and staged.footage.keep_pictures:
            self.widths[PICTURE_STREAM] = PICTURE_WIDTH
        wanted = ["text", "speech"] if staged.has_speech else ["text"]
        self.text_streams = [stream for stream in wanted if stream not in self.widths]

    def __call__(self, staged: StagedShard) -> int:
        staging = self.root / self.work / "staging"
        table = read_staged(staging, staged)
        dropped, adjusted = Tally(), Tally()
        if self.footage:
            kept = self.footage.encode(from_table(table), staged_media(table), dropped, adjusted)
            table = to_table(kept, self.widths)
        if self.shuffle_features:
            table = to_table(_with_shuffled_features(from_table(table), derive_seed(staged.name)), self.widths)
        encoded = write_shard(self._with_text(table), self.root, f"{self.work}/{staged.name}", staged.split)
        encoded.dropped, encoded.adjusted, encoded.staged_sha256 = dropped, adjusted, staged.sha256
        encoded.write(staging / f"{staged.name}.json")
        return staged.procedures

    def _with_text(self, table: pa.Table) -> pa.Table:
        # A shard that was staged before any record had a stream lacks its column.
        if any(STREAM_PREFIX + stream not in table.column_names for stream in self.widths):
            table = to_table(from_table(table), self.widths)
        columns = dict(zip(table.column_names, table.columns, strict=True))
        columns["tokens"] = token_column(table, self.staged.joins_names)
        widths = dict(self.widths)
        for stream in self.text_streams:
            assert self.encoder is not None
            columns[STREAM_PREFIX + stream] = vector_column(table[TEXT_STREAMS[stream]], self.encoder)
            widths[stream] = self.encoder.width
        return pa.Table.from_pydict(columns, to_table([], widths).schema)


def _with_shuffled_features(procedures: list[Procedure], seed: int) -> list[Procedure]:
    """A `text` stream from files stays with its sentence."""
    steps = [step for procedure in procedures for step in procedure.steps]
    own = [{"text": step.streams.pop("text")} if "text" in step.streams else {} for step in steps]
    inputs = [(step.streams, step.transcript) for step in steps]
    for step, text, other in zip(steps, own, np.random.default_rng(seed).permutation(len(steps)), strict=True):
        step.streams, step.transcript = inputs[other][0] | text, inputs[other][1]
    return procedures
