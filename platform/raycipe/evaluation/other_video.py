"""A control: each record is shown the features of a record of another dish."""

import random
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa

from raycipe.data.dataset import Piece
from raycipe.errors import UserError
from raycipe_models.records import stream_names, stream_rows, unnest, with_stream
from raycipe_models.seeds import derive_seed


def donors_for(piece: Piece, shards: Sequence[Piece], streams: Sequence[str]) -> pa.Table:
    """Its own shard and the one half-way round the split, since a sorted shard may hold one dish only."""
    own = [each.shard for each in shards].index(piece.shard)
    chosen = dict.fromkeys([own, (own + len(shards) // 2) % len(shards)])
    return pa.concat_tables(shards[index].read(streams) for index in chosen)


def with_others_features(records: pa.Table, donors: pa.Table, seed: int) -> pa.Table:
    """A step gets the same step of one donor, or where that has no features, one of the donor's that has."""
    ids, dishes = donors["id"].to_pylist(), donors["dish"].to_pylist()
    for stream in stream_names(records):
        offered, given = _clips(donors, stream), []
        usable = [index for index, clips in enumerate(offered) if any(map(len, clips))]
        for id_, dish, own in zip(
            records["id"].to_pylist(), records["dish"].to_pylist(), _clips(records, stream), strict=True
        ):
            if not any(map(len, own)):
                given += own
                continue
            others = [index for index in usable if ids[index] != id_]
            if not others:
                raise UserError(f"--other-video needs a second record with {stream} features: choose a larger --split")
            others = [index for index in others if dishes[index] != dish] or others
            theirs = offered[random.Random(derive_seed(seed, "donor", id_)).choice(others)]
            filled = [clip for clip in theirs if len(clip)]
            for step, clip in enumerate(own):
                same = theirs[step] if step < len(theirs) and len(theirs[step]) else filled[step % len(filled)]
                given.append(same if len(clip) else clip)
        records = with_stream(records, stream, np.concatenate(given), np.array(list(map(len, given))))
    return records


def _clips(records: pa.Table, stream: str) -> list[list[np.ndarray]]:
    """Each record's steps' rows."""
    rows, counts = stream_rows(records, stream)
    clips = np.split(rows, counts.cumsum()[:-1])
    return [clips[first:end] for first, end in pairwise(accumulate(unnest(records["sentence"])[1], initial=0))]
