"""An SVPC from a checkpoint that its authors' code saved. The weights need only other names."""

import argparse
import pickle
import re
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from raycipe_models.captioning.config import CaptionAssets
from raycipe_models.captioning.words import SPECIALS
from raycipe_models.corpus import StreamInfo
from raycipe_models.errors import UserError
from raycipe_models.svpc.config import SvpcConfig
from raycipe_models.svpc.task import Svpc

# Their settings are an EasyDict, which is read as a plain dictionary, so that its package is never imported.
_HARMLESS: list[Any] = [argparse.Namespace, (OrderedDict, "easydict.EasyDict")]
_VARIANTS = {"video": "v", "copy": "vi", "reason_copy": "viv", "full": "vivt"}
_SETTINGS = {
    "width": "hidden_size",
    "heads": "num_attention_heads",
    "layers": "num_hidden_layers",
    "word_width": "word_vec_size",
    "dropout": "hidden_dropout_prob",
    "label_smoothing": "label_smoothing",
    "temperature": "temperature",
    "lambda": "lambda_",
}
# Our names to theirs. Every rule is applied, in this order.
_NAMES = {
    r"^clips\.features\.0\.": "video_embeddings.video_embeddings.",
    r"^clips\.kinds": "token_type_embeddings",
    r"^clips\.layers": "encoder.layer",
    r"^steps\.layers": "step_wise_encoder.layer",
    r"^materials": "ingredient_embeddings",
    r"^decoder\.embedding": "text_embeddings",
    r"^decoder\.layers": "decoder.layer",
    r"\.table\.": ".word_embeddings.",
    r"\.projection\.": ".word_fc.",
    r"(word_fc|video_embeddings)\.in_norm": r"\1.0",
    r"(word_fc|video_embeddings)\.linear": r"\1.2",
    r"(word_fc|video_embeddings)\.out_norm": r"\1.4",
    r"(\d)\.attention\.": r"\1.attention.self.",
    r"\.attended\.": ".attention.output.",
    r"(\d)\.hidden\.": r"\1.hidden_intermediate.dense.",
    r"output\.linear": "output.dense",
    r"output\.norm": "output.LayerNorm",
    r"\.own\.": ".self_attention.",
    r"\.cross\.": ".dec_enc_attention.",
    r"own_norm": "norm1",
    r"cross_norm": "norm2",
    r"^head\.hidden": "decoder_classifier.transform.dense",
    r"^head\.norm": "decoder_classifier.transform.LayerNorm",
    r"^head\.words\.weight": "decoder_classifier.decoder.weight",
    r"^head\.words\.bias": "decoder_classifier.bias",
    r"^head\.copier\.key": "Wing",
    r"^head\.copier\.gate": "pgen_linear.0",
    r"^material_slot": "Went.0",
    r"^action_slot": "Wac.0",
    r"^resimulator\.forwards\.(\w+)": r"recipe_encoder.\1",
    r"^resimulator\.backwards\.(\w+)": r"recipe_encoder.\1_reverse",
    r"^resimulator\.simulator": "recipe_reasoner",
    r"^simulator": "reasoner",
    r"reasoner\.action_selector": "reasoner.action_selector.3",
    r"reasoner\.action_hidden": "reasoner.action_selector.0",
    r"reasoner\.actions\.weight": "reasoner.action_embeddings",
    r"reasoner\.hidden": "reasoner.W1.0",
    r"reasoner\.query": "reasoner.W2",
    r"reasoner\.choice": "reasoner.W3",
    r"reasoner\.strength": "reasoner.W4",
}


@dataclass(frozen=True)
class AuthorsCheckpoint:
    weights: Mapping[str, Tensor]
    config: SvpcConfig
    feature_width: int
    words: int
    verbs: int
    """0 for a variant without a simulator."""
    seed: int

    @classmethod
    def read(cls, path: Path, source: object) -> Self:
        """Only tensors and plain values are unpickled, so nothing in the file is run."""
        try:
            with torch.serialization.safe_globals(_HARMLESS):
                saved = torch.load(path, map_location="cpu", weights_only=True)
        except (pickle.UnpicklingError, RuntimeError, EOFError, ValueError, LookupError, OSError) as error:
            asked = re.search(r"GLOBAL (\S+)", str(error))
            cause = f"it would run {asked[1]}" if asked else "it is not a whole PyTorch file"
            raise UserError(f"cannot read {source}: {cause}. Give a .chkpt that SVPC's train.py saved") from None
        try:
            theirs = dict(saved["model_cfg"])
            values = {ours: theirs[key] for ours, key in _SETTINGS.items()}
            # Their lengths count two special tokens.
            values |= {"max_frames": theirs["max_v_len"] - 2, "max_words": theirs["max_t_len"] - 2}
            config = SvpcConfig.model_validate(values | {"variant": _VARIANTS[theirs["model_mode"]]})
            sizes = theirs["video_feature_size"], theirs["vocab_size"], theirs["action_vocab_size"] * config.simulates
            return cls(dict(saved["model"]), config, *sizes, seed=int(getattr(saved.get("opt"), "seed", 0)))
        except (LookupError, TypeError, ValueError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
            raise UserError(f"{source} is not a checkpoint that SVPC's train.py saved: {cause}") from None

    def task(self, words: list[str], verbs: list[str]) -> Svpc:
        if len(words) != self.words or tuple(words[: len(SPECIALS)]) != SPECIALS:
            raise UserError(
                f"the checkpoint has {self.words} words, the first being {SPECIALS[0]}, but the list has {len(words)}. "
                "Give --words the word2idx file that it was trained with, such as cache/yc2_word2idx.json"
            )
        if self.verbs and len(verbs) != self.verbs:
            raise UserError(
                f"the checkpoint has {self.verbs} verbs, but {len(verbs)} were given. "
                "Give --verbs the file that it was trained with, such as cache/bosselut_verb_vocab.json"
            )
        width = self.feature_width
        stream = StreamInfo(width=width, mean=[0.0] * width, std=[1.0] * width)
        task = Svpc(self.config, CaptionAssets(streams={"video": stream}, words=words, verbs=verbs[: self.verbs]))
        names = {name: their_name(name, self.config.layers) for name in task.state_dict()}
        for name, tensor in task.state_dict().items():
            if getattr(self.weights.get(names[name]), "shape", None) != tensor.shape:
                raise UserError(
                    f"the checkpoint has no {names[name]} of the shape {list(tensor.shape)}. "
                    "Raycipe reads those of the authors' own architecture, with one width throughout"
                )
        task.load_state_dict({ours: self.weights[theirs] for ours, theirs in names.items()})
        return task.eval()


def their_name(name: str, layers: int) -> str:
    name = name.replace("clips.last", f"clips.layers.{layers - 1}")
    for ours, theirs in _NAMES.items():
        name = re.sub(ours, theirs, name)
    return name
