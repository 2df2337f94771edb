"""GEPSAN one recipe and one sentence at a time, with PyTorch's stock layers and no padding."""

import math

import torch
from torch.nn import functional

from raycipe_models.next_step.batch import END, PAD, START, UNKNOWN


def step_vectors(model, recipe):
    info = model.assets.streams["text"]
    means = torch.stack([torch.tensor(step.streams["text"]).mean(0) for step in recipe.steps])
    features = (means - torch.tensor(info.mean)) / torch.tensor(info.std)
    projection = model.projection
    return projection.output(projection.block(features) + projection.skip(features))


def ingredient_vectors(model, recipes, training):
    names = model.assets.ingredients
    multi_hot = torch.tensor([[float(name in recipe.ingredients) for name in names] for recipe in recipes])
    norm = model.ingredient_encoder.norm
    running = (None, None) if training else (norm.running_mean, norm.running_var)
    linear = model.ingredient_encoder.linear(multi_hot)
    return functional.batch_norm(linear, *running, norm.weight, norm.bias, training=training)


def contexts(model, ingredients, steps):
    hidden = torch.cat([ingredients[None], steps[:-1]])
    length, width = hidden.shape
    positions = [
        [(math.cos if i % 2 else math.sin)(p / 10000 ** (2 * (i // 2) / width)) for i in range(width)]
        for p in range(length)
    ]
    hidden = hidden + torch.tensor(positions)
    for layer in model.context.layers:
        hidden = layer(hidden, torch.nn.Transformer.generate_square_subsequent_mask(length))
    return hidden


def logits(model, vector, ids):
    decoder = model.decoder
    first, words = decoder.condition(vector), decoder.embedding(torch.tensor(ids, dtype=torch.long))
    inputs = torch.cat([first[None], words + first if model.config.condition_every_word else words])
    return decoder.output(decoder.lstm(inputs)[0])


def losses(model, recipes, noise):
    """The four losses, each divided as in the method."""
    sums = dict.fromkeys(("pred", "rec", "aux", "kl"), 0)
    tokens = steps_seen = 0
    for recipe, ingredients in zip(recipes, ingredient_vectors(model, recipes, training=True), strict=True):
        steps = step_vectors(model, recipe)
        for step, own, context in zip(recipe.steps, steps, contexts(model, ingredients, steps), strict=True):
            mean, log_variance = model.posterior(torch.cat([context, own])).chunk(2)
            predicted = model.head(torch.cat([mean + torch.exp(log_variance / 2) * noise, context]))
            words = [model.words.ids.get(token, UNKNOWN) for token in step.tokens]
            targets = [START, *words, END][: model.config.max_target_tokens]
            for name, vector in ("pred", predicted), ("rec", own):
                scores = logits(model, vector, targets[:-1])
                sums[name] += functional.cross_entropy(scores, torch.tensor(targets), reduction="sum")
            sums["aux"] += ((predicted - own.detach()) ** 2).sum()
            sums["kl"] += 0.5 * (mean**2 + log_variance.exp() - log_variance - 1).sum()
            tokens, steps_seen = tokens + len(targets), steps_seen + 1
    divisors = {"pred": tokens, "rec": tokens, "aux": steps_seen * model.config.width, "kl": steps_seen}
    return {name: total / divisors[name] for name, total in sums.items()}


def single_predictions(model, recipe):
    """Greedy from z = 0, decoding the whole prefix again for every word."""
    (ingredients,) = ingredient_vectors(model, [recipe], training=False)
    sentences = []
    for context in contexts(model, ingredients, step_vectors(model, recipe)):
        vector, ids = model.head(torch.cat([torch.zeros(model.config.latent), context])), []
        while len(ids) <= model.config.max_generated_words and END not in ids:
            ids.append(int(logits(model, vector, ids)[-1].argmax()))
        sentences.append(" ".join(model.words.words[i] for i in ids if i not in (PAD, START, END)))
    return sentences
