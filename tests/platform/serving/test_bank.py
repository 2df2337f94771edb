import numpy as np
import pytest

from raycipe.serving import bank
from raycipe.storage.store import open_store
from raycipe_models.corpus import StreamInfo
from raycipe_models.encoders.hashing import HashingFrameEncoder
from tests.support.datasets import sample_dataset


def test_an_interrupted_bank_goes_on_where_it_stopped(tmp_path, monkeypatch):
    dataset, encoded, encode = sample_dataset(tmp_path, 30), [], HashingFrameEncoder._encode
    video = StreamInfo(width=HashingFrameEncoder().width, encoder=HashingFrameEncoder.info, mean=[], std=[])

    def built(store):
        return bank.bank_vectors(dataset, video, dataset.manifest.streams["text"], 40, open_store(tmp_path / store))

    def counted(self, sentences):
        encoded.append(sentences)
        if len(encoded) == 3:
            raise KeyboardInterrupt
        return encode(self, sentences)

    monkeypatch.setattr(bank, "_SENTENCES_AT_ONCE", 10)
    whole = built("whole")
    monkeypatch.setattr(HashingFrameEncoder, "_encode", counted)
    with pytest.raises(KeyboardInterrupt):
        built("stopped")
    np.testing.assert_array_equal(built("stopped")[0], whole[0])
    assert len(encoded) == 4 + 1
    assert not list(tmp_path.glob("stopped/banks/*/part-*"))
