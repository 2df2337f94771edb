import json

import numpy as np
import pytest
import torch
from PIL import Image

from raycipe_models.encoders.clip import ClipEncoder
from raycipe_models.encoders.frames import sees_frames
from raycipe_models.encoders.loading import load_encoder, load_frame_encoder, reload_frame_encoder
from raycipe_models.encoders.snapshot import Snapshot
from raycipe_models.errors import UserError
from tests.support.tiny_encoders import FRAMES, save_two_towers


@pytest.mark.parametrize(("kind", "fit", "width"), [("siglip", "stretch", 8), ("clip", "crop", 6)])
def test_both_towers_match_the_librarys_own_model(tmp_path, kind, fit, width):
    torch.manual_seed(0)
    model, processor = save_two_towers(tmp_path, kind)
    pixels = processor([Image.fromarray(frame) for frame in FRAMES], return_tensors="pt")["pixel_values"]
    # SigLIP wants lower case and full padding; CLIP keeps the case, so `Whisk` is unknown to this vocabulary.
    ids = [2, 5, 7, 3] + [0] * 8 if kind == "siglip" else [2, 1, 7, 3]
    with torch.no_grad():
        expected = model(input_ids=torch.tensor([ids]), pixel_values=pixels)

    exact = ClipEncoder(Snapshot.find(str(tmp_path), None), dtype=torch.float32)
    assert (exact.width, exact.info.preprocessing["frame_fit"]) == (width, fit)
    np.testing.assert_allclose(exact.encode_frames(FRAMES), expected.image_embeds, atol=1e-5)
    np.testing.assert_allclose(exact.encode(["Whisk eggs", "the eggs " * 30])[:1], expected.text_embeds, atol=1e-5)

    fast = ClipEncoder(exact.snapshot, dtype=torch.bfloat16)
    vectors = fast.encode_frames(FRAMES)
    assert (fast.info, vectors.dtype) == (exact.info, np.float32)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-6)
    assert (vectors * expected.image_embeds.numpy()).sum(1).min() > 0.99


def test_text_and_frames_share_one_description_until_the_weights_change(tmp_path):
    save_two_towers(tmp_path, "siglip")
    info = load_frame_encoder(str(tmp_path)).info
    assert load_encoder(str(tmp_path)).info == reload_frame_encoder(info).info == info
    assert sees_frames(info)
    save_two_towers(tmp_path, "siglip")
    with pytest.raises(UserError, match="has changed"):
        reload_frame_encoder(info)
    (tmp_path / "preprocessor_config.json").write_text(json.dumps({}))
    with pytest.raises(UserError, match="not a CLIP-like"):
        load_frame_encoder(str(tmp_path))


def test_the_weightless_encoder_reloads_and_tells_pictures_apart():
    encoder = reload_frame_encoder(load_frame_encoder("hashing").info)
    frames = np.stack([np.full((32, 32, 3), colour, np.uint8) for colour in ((0, 0, 0), (5, 5, 5), (255, 0, 255))])
    black, dark, magenta = encoder.encode_frames(frames)
    assert black @ black == pytest.approx(1)
    assert black @ dark > 0.99 > 0 > black @ magenta
    assert encoder.encode_frames(frames[:0]).shape == encoder.encode([]).shape == (0, 64)
    with pytest.raises(ValueError, match=r"uint8 \[n, 32, 32, 3\]"):
        encoder.encode_frames(FRAMES)


def test_a_text_encoder_is_refused_for_frames():
    info = load_encoder("hashing").info
    assert not sees_frames(info)
    assert not sees_frames(None)
    with pytest.raises(UserError, match="no pictures"):
        reload_frame_encoder(info)
