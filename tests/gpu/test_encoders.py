"""The encoders on a GPU, at toy size and with nothing downloaded."""

import numpy as np
import pytest
import torch

from raycipe_models.encoders.loading import load_encoder, load_frame_encoder
from tests.support.tiny_encoders import FRAMES, save_bert, save_two_towers

pytest.importorskip("transformers")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

SENTENCES = ["whisk the eggs", "eggs"]


def assert_alike(vectors, expected):
    assert vectors.dtype == np.float32
    assert (vectors * expected).sum(1).min() > 0.99


@pytest.mark.parametrize("int8", [False, True])
def test_sentences_get_the_cpus_vectors(tmp_path, int8):
    save_bert(tmp_path)
    encoders = (load_encoder(str(tmp_path), device=device, int8=int8) for device in ("cuda", "cpu"))
    assert_alike(*(encoder.encode(SENTENCES) for encoder in encoders))


@pytest.mark.parametrize("kind", ["siglip", "clip"])
def test_both_towers_give_the_cpus_vectors(kind, tmp_path):
    save_two_towers(tmp_path, kind)
    on_gpu, on_cpu = (load_frame_encoder(str(tmp_path), device=device) for device in ("cuda", "cpu"))
    assert_alike(on_gpu.encode_frames(FRAMES), on_cpu.encode_frames(FRAMES))
    assert_alike(on_gpu.encode(SENTENCES), on_cpu.encode(SENTENCES))
