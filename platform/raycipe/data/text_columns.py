"""A table's tokens and sentence vectors. Each distinct sentence is handled once, and no record becomes an object."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raycipe_models.encoders.base import SentenceEncoder
from raycipe_models.records import unnest
from raycipe_models.text.tokens import join_names, tokenize

TEXT_STREAMS: Mapping[str, str] = {"text": "sentence", "speech": "transcript"}
"""Each stream that a sentence encoder makes, and the column that it is made from."""

_TOKENS = pa.list_(pa.string())


def token_column(table: pa.Table, joins_names: bool) -> pa.Array:
    sentences, lengths = unnest(table["sentence"])
    if joins_names:
        names = table["ingredients"].to_pylist()
        owners = np.repeat(np.arange(len(table)), lengths)
        pairs = zip(sentences.to_pylist(), owners, strict=True)
        return _nested(pa.array([join_names(tokenize(text), names[owner]) for text, owner in pairs], _TOKENS), lengths)
    distinct = pc.dictionary_encode(sentences)
    tokens = pa.array([tokenize(text) for text in distinct.dictionary.to_pylist()], _TOKENS)
    return _nested(tokens.take(distinct.indices), lengths)


def vector_column(texts: pa.ChunkedArray, encoder: SentenceEncoder) -> pa.Array:
    """A stream's blobs, empty for a step without text."""
    flat, lengths = unnest(texts)
    distinct = pc.dictionary_encode(flat.fill_null(""))
    sentences = distinct.dictionary.to_pylist()
    vectors = iter(encoder.encode([text for text in sentences if text]).astype("<f4", copy=False))
    blobs = pa.array([next(vectors).tobytes() if text else b"" for text in sentences], pa.large_binary())
    return _nested(blobs.take(distinct.indices), lengths)


def _nested(values: pa.Array, lengths: np.ndarray) -> pa.Array:
    return pa.ListArray.from_arrays(pa.array(np.append(0, lengths.cumsum()), pa.int32()), values)
