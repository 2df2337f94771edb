"""The first stage, on CPUs: a video becomes chunks of frames and of sound."""

from collections.abc import Iterator

from raycipe.inference.parcels import Parcel
from raycipe.inference.results import Failure
from raycipe.media.decoder import Decoder, local_video
from raycipe.media.video import BadVideo, Limits, Sampling


class Decode:
    def __init__(self, sampling: Sampling, limits: Limits, until: float | None, device: str) -> None:
        self.sampling, self.until = sampling, until
        self.decoder = Decoder(limits)
        self.decoder.start()

    def __call__(self, parcel: Parcel) -> Iterator[Parcel]:
        order = parcel.order
        if not order.missing:
            yield parcel
            return
        try:
            with local_video(order.video.file) as path:
                if order.frames in order.missing:
                    yield from (Parcel(order, chunk) for chunk in self.decoder.frames(path, self.sampling, self.until))
                if order.sound in order.missing:
                    yield from (Parcel(order, chunk) for chunk in self.decoder.sound(path, self.until))
        except BadVideo as error:
            yield Parcel(order, Failure(path=order.path, reason=str(error)))
