"""Untrained `transformers` language models, saved as users' own would be."""

import atexit
import shutil
import tempfile
from functools import cache

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from raycipe.data.sample.generator import sample_procedures

SPECIAL = ["<pad>", "</s>", "<s>", "<image>"]
CHAT = (
    "{% for part in messages[0].content %}{{ part if part is string else part.text or '<image>' }}{% endfor %}\nAnswer:"
)
_ENDS = {"pad_token_id": 0, "eos_token_id": 1, "bos_token_id": 2}
_DECODER = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2}
_DECODER |= {"num_attention_heads": 2, "num_key_value_heads": 1, "initializer_range": 0.1}
_BART = {"layers": 1, "attention_heads": 2, "ffn_dim": 32}
SETTINGS = {
    "llama": _DECODER,
    "mistral": _DECODER | {"sliding_window": 6},
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 2, "n_positions": 128, "initializer_range": 0.1},
    "t5": {"d_model": 32, "d_kv": 16, "d_ff": 64, "num_layers": 2, "num_decoder_layers": 1, "num_heads": 2}
    | {"feed_forward_proj": "gated-gelu", "decoder_start_token_id": 0},
    "bart": {f"{side}_{key}": value for side in ("encoder", "decoder") for key, value in _BART.items()}
    | {"d_model": 32, "decoder_start_token_id": 1, "forced_eos_token_id": None, "init_std": 0.3},
}
_BASES = {"lm-captions": "t5", "lm-next-step": "llama"}


@cache
def _vocabulary():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    labels = " Food: Maybe: Previous: Before: Speech: After: Use: First Early Middle Late Last step: Ingredients: Steps"
    lines = [labels, *(f" {step.sentence}" for recipe in sample_procedures(20) for step in recipe.steps)]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(special_tokens=SPECIAL, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(lines, trainer)
    return tokenizer.to_str()


def _tokenizer(template):
    import transformers

    tokenizer = Tokenizer.from_str(_vocabulary())
    tokenizer.post_processor = processors.TemplateProcessing(single=template, special_tokens=[("</s>", 1), ("<s>", 2)])
    marks = {"pad_token": "<pad>", "eos_token": "</s>", "bos_token": "<s>"}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **marks)


def save_language_model(folder, kind, seed=0, chat=False):
    import transformers

    writes_apart = "decoder_start_token_id" in SETTINGS[kind]
    tokenizer = _tokenizer("$A </s>" if writes_apart else "<s> $A")
    tokenizer.chat_template = CHAT if chat else None
    tokenizer.save_pretrained(folder)
    config = transformers.AutoConfig.for_model(kind, vocab_size=len(tokenizer), **_ENDS, **SETTINGS[kind])
    auto_class = transformers.AutoModelForSeq2SeqLM if writes_apart else transformers.AutoModelForCausalLM
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        auto_class.from_config(config).save_pretrained(folder)
    return str(folder)


def save_vision_language_model(folder):
    import transformers

    tokenizer = _tokenizer("<s> $A")
    pictures = transformers.CLIPImageProcessorPil(size={"shortest_edge": 16}, crop_size=16)
    options = {"patch_size": 8, "num_additional_image_tokens": 1, "vision_feature_select_strategy": "default"}
    transformers.LlavaProcessor(pictures, tokenizer, chat_template=CHAT, **options).save_pretrained(folder)
    sizes = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 8}
    config = transformers.LlavaConfig(
        vision_config=transformers.CLIPVisionConfig(**sizes, image_size=16, patch_size=8),
        text_config=transformers.LlamaConfig(vocab_size=len(tokenizer), **_ENDS, **_DECODER),
        image_token_index=SPECIAL.index("<image>"),
    )
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        transformers.LlavaForConditionalGeneration(config).save_pretrained(folder)
    return str(folder)


@cache
def tiny_language_model(kind):
    """A folder that lasts as long as this process."""
    folder = tempfile.mkdtemp(prefix=f"tiny-{kind}-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return save_language_model(folder, kind)


def tiny_base(task):
    """The model settings that keep this task from downloading anything."""
    return {"base": tiny_language_model(_BASES[task])} if task in _BASES else {}
