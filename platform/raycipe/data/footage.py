"""The second pass's work on pictures and video files."""

from collections.abc import Iterator, Sequence

import numpy as np

from raycipe.data.manifest import Tally
from raycipe.data.readers.annotations import VIDEO_STREAM
from raycipe.data.readers.base import Adjusted, Media
from raycipe.data.staging import Staged
from raycipe.media.pictures import BadPicture, read_picture
from raycipe.runtime.location import locate
from raycipe_models.encoders.base import SentenceEncoder
from raycipe_models.encoders.frames import FrameEncoder
from raycipe_models.encoders.loading import reload_frame_encoder
from raycipe_models.records import Procedure


class Footage:
    def __init__(self, staged: Staged, of_text: SentenceEncoder | None, device: str) -> None:
        assert staged.frame_encoder is not None
        if isinstance(of_text, FrameEncoder) and of_text.info == staged.frame_encoder:
            self.encoder = of_text
        else:
            self.encoder = reload_frame_encoder(staged.frame_encoder, device)

    def encode(
        self, procedures: Sequence[Procedure], media: Sequence[Media], dropped: Tally, adjusted: Tally
    ) -> list[Procedure]:
        """The usable records, with their `video` stream."""
        for procedure, files in zip(procedures, media, strict=True):
            for change in self._encode_stills(procedure, files):
                adjusted.add(change.reason, change.where)
        return list(procedures)

    def _encode_stills(self, procedure: Procedure, media: Media) -> Iterator[Adjusted]:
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
