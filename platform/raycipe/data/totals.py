"""A dataset's counts and stream statistics, added up one shard at a time."""

from collections import Counter, defaultdict

import numpy as np

from raycipe.data.encoding import EncodedShard
from raycipe.data.manifest import CountsDocument, Shard
from raycipe_models.corpus import EncoderInfo, StreamInfo

_CONSTANT_BELOW = 1e-6


class Totals:
    def __init__(self) -> None:
        self.shards: list[Shard] = []
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._steps: Counter[str] = Counter()
        self._sums: dict[str, np.ndarray] = {}

    def add(self, encoded: EncodedShard) -> None:
        self.shards.append(encoded.shard)
        for kind, counts in encoded.counts:
            self._counts[kind].update(counts)
        for stream, moments in encoded.moments.items():
            sums = self._sums.setdefault(stream, np.zeros((2, len(moments.total))))
            if encoded.shard.split == "train":
                self._steps[stream] += moments.steps
                sums += [moments.total, moments.squares]

    def counts(self) -> CountsDocument:
        return CountsDocument.model_validate(self._counts)

    def streams(self, encoder: EncoderInfo) -> dict[str, StreamInfo]:
        streams = {}
        for stream, sums in self._sums.items():
            mean, mean_square = sums / max(1, self._steps[stream])
            std = np.sqrt(np.maximum(mean_square - mean**2, 0))
            streams[stream] = StreamInfo(
                width=len(mean),
                encoder=encoder if stream in ("text", "speech") else None,
                mean=mean.tolist(),
                # Dividing a constant dimension by its spread would only blow up rounding errors.
                std=np.where(std < _CONSTANT_BELOW, 1.0, std).tolist(),
            )
        return streams
