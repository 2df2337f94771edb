"""What a new model is told about a dataset."""

from collections.abc import Iterator, Sequence
from functools import cache, partial

import numpy as np

from raycipe.data.dataset import Dataset
from raycipe.data.readers.word_files import read_word_vectors
from raycipe.data.text_columns import TEXT_STREAMS
from raycipe.storage.location import locate
from raycipe_models.corpus import GLOVE_SPREAD, Corpus
from raycipe_models.encoders.loading import reload_encoder
from raycipe_models.records import whole_transcripts


def corpus_of(dataset: Dataset, verbs: Sequence[str] = (), word_vectors: str | None = None) -> Corpus:
    """Word vectors come from a GloVe text file if one is given, else from the dataset's sentence encoder, if any."""
    manifest = dataset.manifest
    infos = [stream.encoder for name in TEXT_STREAMS if (stream := manifest.streams.get(name)) and stream.encoder]
    encoder = cache(lambda: reload_encoder(infos[0]))

    def from_encoder(words: Sequence[str], width: int) -> np.ndarray:
        vectors = encoder().encode(words)
        if len(vectors) < 2:
            return np.full((len(words), width), np.nan, np.float32)
        # Sentence vectors of single words share one large component, and are shorter than GloVe's.
        vectors -= vectors.mean(0)
        vectors = vectors @ _rotation(vectors.shape[1], width)
        return (vectors * GLOVE_SPREAD / (vectors.std() or 1)).astype(np.float32)

    def transcripts() -> Iterator[str]:
        return (text for piece in dataset.pieces("train") for text in whole_transcripts(piece.read()))

    vectors = partial(read_word_vectors, locate(word_vectors)) if word_vectors else from_encoder if infos else None
    return Corpus(dataset.counts(), manifest.streams, verbs or manifest.verbs, vectors, transcripts)


def _rotation(rows: int, columns: int) -> np.ndarray:
    """A fixed orthogonal map to another width, which keeps angles about as they were."""
    size = max(rows, columns)
    return np.linalg.qr(np.random.default_rng(0).standard_normal((size, size)))[0][:rows, :columns]
