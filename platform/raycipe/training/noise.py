"""Noise on the training features, so that a model bears with inputs that are only near the ones it knows."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from raycipe_models.corpus import StreamInfo
from raycipe_models.records import stream_rows, unnest, with_stream
from raycipe_models.seeds import derive_seed


def with_noise(records: pa.Table, streams: Mapping[str, StreamInfo], scale: float, seed: int) -> pa.Table:
    """Gaussian, `scale` times each dimension's spread. A record's noise depends only on the seed and its id."""
    _, steps = unnest(records["sentence"])
    for name, info in streams.items():
        rows, counts = stream_rows(records, name)
        noise = np.empty_like(rows)
        ends = np.append(0, counts.cumsum())[steps.cumsum()]
        for id_, own in zip(records["id"].to_pylist(), np.split(noise, ends[:-1]), strict=True):
            np.random.default_rng(derive_seed(seed, name, id_)).standard_normal(dtype=np.float32, out=own)
        records = with_stream(records, name, rows + noise * (scale * np.asarray(info.std, np.float32)), counts)
    return records
