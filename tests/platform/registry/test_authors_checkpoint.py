"""Checkpoints in the layout of SVPC's own train.py."""

import argparse
import json
import sys
from pathlib import Path
from types import ModuleType

import pytest
import torch

import raycipe
from raycipe_models.captioning.config import CaptionAssets
from raycipe_models.captioning.words import SPECIALS
from raycipe_models.corpus import StreamInfo
from raycipe_models.svpc.authors import their_name
from raycipe_models.svpc.config import SvpcConfig
from raycipe_models.svpc.task import Svpc
from tests.support.commands import run, run_json

WORDS, VERBS = [*SPECIALS, "stir", "the", "eggs"], ["stir", "chop"]
SETTINGS = {
    **{"hidden_size": 8, "num_attention_heads": 2, "num_hidden_layers": 2, "word_vec_size": 6, "max_v_len": 12},
    **{"hidden_dropout_prob": 0.1, "label_smoothing": 0.1, "temperature": 0.5, "lambda_": 0.25, "max_t_len": 7},
    **{"video_feature_size": 5, "vocab_size": len(WORDS), "action_vocab_size": len(VERBS), "model_mode": "full"},
}


class EasyDict(dict):
    __module__ = "easydict"


class Trap:
    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return Path.touch, (self.file,)


@pytest.fixture
def task():
    config = SvpcConfig(width=8, heads=2, word_width=6, max_frames=10, max_words=5, **{"lambda": 0.25})
    stream = StreamInfo(width=5, mean=[0] * 5, std=[1] * 5)
    return Svpc(config, CaptionAssets(streams={"video": stream}, words=WORDS, verbs=VERBS))


@pytest.fixture
def save(task, tmp_path, monkeypatch):
    """Returns the arguments of `models import`."""

    def save(zipped=True, **changes):
        weights = {their_name(name, 2): tensor for name, tensor in task.state_dict().items()}
        settings = EasyDict(SETTINGS)
        vars(settings).update(SETTINGS)
        saved = {"model": weights | {"step_positional_encoding.pe": torch.ones(2)}, "model_cfg": settings}
        with monkeypatch.context() as patch:
            patch.setitem(sys.modules, "easydict", ModuleType("easydict"))
            sys.modules["easydict"].EasyDict = EasyDict
            saved |= {"opt": argparse.Namespace(seed=2019), "epoch": 3} | changes
            torch.save(saved, tmp_path / "model.chkpt", _use_new_zipfile_serialization=zipped)
        for name, words in ("words", WORDS), ("verbs", VERBS):
            (tmp_path / name).write_text(json.dumps({word: words.index(word) for word in sorted(words)}))
        return [
            "models",
            "import",
            tmp_path / "model.chkpt",
            "--words",
            tmp_path / "words",
            "--verbs",
            tmp_path / "verbs",
        ]

    return save


@pytest.mark.parametrize("zipped", [True, False])
def test_it_becomes_a_version_with_the_same_weights(zipped, task, save, tmp_path, capsys):
    command = save(zipped)
    assert run_json(capsys, *command) == run_json(capsys, *command) == {"model": "svpc-vivt-authors:1"}
    imported = raycipe.load("svpc-vivt-authors").task
    assert (imported.config, imported.assets) == (task.config, task.assets)
    torch.testing.assert_close(imported.state_dict(), task.state_dict(), rtol=0, atol=0)
    assert "5 wide" in run(capsys, "models", "export", "svpc-vivt-authors", tmp_path / "out").out


def test_weights_are_looked_for_under_the_authors_names():
    for ours, theirs in {
        "clips.last.attended.linear.weight": "encoder.layer.1.attention.output.dense.weight",
        "clips.features.0.out_norm.bias": "video_embeddings.video_embeddings.4.bias",
        "decoder.layers.0.cross.key.bias": "decoder.layer.0.dec_enc_attention.key.bias",
        "resimulator.backwards.weight_hh_l0": "recipe_encoder.weight_hh_l0_reverse",
        "simulator.actions.weight": "reasoner.action_embeddings",
        "resimulator.simulator.action_hidden.bias": "recipe_reasoner.action_selector.0.bias",
    }.items():
        assert their_name(ours, 2) == theirs


def test_nothing_in_it_is_run(save, tmp_path, capsys):
    assert "it would run" in run(capsys, *save(opt=Trap(tmp_path / "ran")), code=2).err
    assert not (tmp_path / "ran").exists()


def test_what_does_not_fit_is_named(save, tmp_path, capsys):
    assert "--words" in run(capsys, *save()[:3], code=2).err
    assert "--verbs" in run(capsys, *save()[:5], code=2).err
    assert "it has no 'hidden_size'" in run(capsys, *save(model_cfg={}), code=2).err
    assert "of the shape" in run(capsys, *save(model={}), code=2).err
    command = save()
    for content in command[2].read_bytes()[:5000], b"", b"<html>Sign in</html>":
        command[2].write_bytes(content)
        assert "not a whole PyTorch file" in run(capsys, *command, code=2).err
    assert raycipe.Registry().names() == []
