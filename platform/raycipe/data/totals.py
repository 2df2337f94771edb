"""A dataset's counts and stream statistics, added up one shard at a time."""

import hashlib
from collections import Counter, defaultdict

import numpy as np

from raycipe.data.manifest import CountsDocument, Shard, Tally
from raycipe.data.shards import EncodedShard
from raycipe.runtime.documents import digest
from raycipe.runtime.location import Location
from raycipe_models.corpus import EncoderInfo, StreamInfo

_CONSTANT_BELOW = 1e-6


class Totals:
    def __init__(self) -> None:
        self.shards: list[Shard] = []
        self.dropped, self.adjusted = Tally(), Tally()
        self.filled: set[str] = set()
        """The streams that some step has."""
        self._id_hashes = bytearray()
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._steps: Counter[str] = Counter()
        self._sums: dict[str, np.ndarray] = {}

    def add(self, encoded: EncodedShard) -> None:
        if encoded.shard.procedures:
            self.shards.append(encoded.shard)
        self._id_hashes += np.array(encoded.id_hashes, "<u4").tobytes()
        self.dropped.merge(encoded.dropped)
        self.adjusted.merge(encoded.adjusted)
        for kind, counts in encoded.counts:
            self._counts[kind].update(counts)
        for stream, moments in encoded.moments.items():
            sums = self._sums.setdefault(stream, np.zeros((2, len(moments.total))))
            if moments.steps:
                self.filled.add(stream)
            if encoded.shard.split == "train":
                self._steps[stream] += moments.steps
                sums += [moments.total, moments.squares]

    def fingerprint(self, verbs: list[str], references_digest: str | None = None) -> str:
        return digest([[shard.sha256 for shard in self.shards], verbs, *filter(None, [references_digest])])

    def write_ids(self, root: Location, work: str) -> str | None:
        """The manifest's `ids_path`: None if an earlier release encoded some of the shards."""
        if len(self._id_hashes) != 4 * sum(shard.procedures for shard in self.shards):
            return None
        (root / (path := f"{work}/ids.bin")).write_bytes(bytes(self._id_hashes))
        return path

    @property
    def ids_sha256(self) -> str:
        return hashlib.sha256(self._id_hashes).hexdigest()

    def counts(self) -> CountsDocument:
        return CountsDocument.model_validate(self._counts)

    def streams(self, encoder: EncoderInfo | None) -> dict[str, StreamInfo]:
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
