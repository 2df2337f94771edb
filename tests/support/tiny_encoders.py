"""Untrained `transformers` encoders, saved as users' own would be."""

import numpy as np

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "whisk", "the", "eggs"]
SIZES = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
FRAMES = np.random.default_rng(0).integers(0, 256, (11, 16, 16, 3), np.uint8)


def save_two_towers(folder, kind):
    """A tiny untrained model, with the picture processor that `transformers` would use."""
    import transformers

    vocabulary = {word: index for index, word in enumerate(WORDS)}
    transformers.BertTokenizer(vocab=vocabulary, do_lower_case=False).save_pretrained(folder)
    ends = {"pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
    text = SIZES | ends | {"vocab_size": len(WORDS), "max_position_embeddings": 12}
    towers = {"text_config": text, "vision_config": SIZES | {"image_size": 16, "patch_size": 8}}
    if kind == "siglip":
        model = transformers.SiglipModel(transformers.SiglipConfig(**towers))
        processor = transformers.SiglipImageProcessorPil(size={"height": 16, "width": 16})
    else:
        model = transformers.CLIPModel(transformers.CLIPConfig(**towers, projection_dim=6))
        processor = transformers.CLIPImageProcessorPil(size={"shortest_edge": 16}, crop_size=16)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model.eval(), processor


def save_bert(folder, **config):
    import transformers

    transformers.BertTokenizer(vocab={word: index for index, word in enumerate(WORDS)}).save_pretrained(folder)
    transformers.BertModel(transformers.BertConfig(vocab_size=len(WORDS), **SIZES | config)).save_pretrained(folder)
