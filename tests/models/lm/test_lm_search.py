"""Our decoding and loss against those of `transformers`, on five architectures."""

import pytest
import torch

from raycipe_models.lm.network import IGNORED, BaseModelFiles, Example, Padded, by_length, load_network, summed_loss
from raycipe_models.lm.search import Hypothesis, Rules, beam_search, draw
from raycipe_models.lm.writers import writers
from tests.support.tiny_language_models import SETTINGS, tiny_language_model

END = 1
# Of unequal lengths, and some begin the next, as a recipe's do.
PROMPTS = [[2, 30, 31], [2, 30, 31, 40, 41], [2, 30, 31, 40, 41, 50, 51, 52, 53], [2, 60], [2, 70, 71, 72]]
RULES = Rules(END, max_tokens=7, no_repeat=2)


@pytest.fixture(scope="module", params=SETTINGS)
def network(request):
    with torch.no_grad():
        yield load_network(BaseModelFiles.find(tiny_language_model(request.param), None), dropout=0).eval()


def each(network, prompts, write):
    """What `write` makes of each prompt, given a writer and its prompts' indices."""
    found = {}
    for group, writer in writers(network, prompts, None, rows=24):
        found |= zip(group, write(writer, group), strict=True)
    return [found[at] for at in range(len(prompts))]


def searched(network, prompts, rules=RULES, beam=3, bonus=0.5):
    return each(network, prompts, lambda writer, _: beam_search(writer, rules, beam, bonus))


def drawn(network, prompts, first_seed=0):
    return each(network, prompts, lambda writer, group: draw(writer, RULES, [first_seed + at for at in group], 0.9, 1))


def log_probability(network, prompt, tokens):
    """By the model's own loss, with no cache, padding or hook."""
    if network.config.is_encoder_decoder:
        loss = network(torch.tensor([prompt]), labels=torch.tensor([tokens])).loss
    else:
        labels = [*[IGNORED] * len(prompt), *tokens]
        loss = network(torch.tensor([[*prompt, *tokens]]), labels=torch.tensor([labels])).loss
    return -float(loss) * len(tokens)


def test_a_beam_of_one_writes_what_transformers_writes(network):
    found = searched(network, PROMPTS, Rules(END, max_tokens=7, no_repeat=0), beam=1, bonus=0)
    for prompt, best in zip(PROMPTS, found, strict=True):
        written = network.generate(torch.tensor([prompt]), max_new_tokens=8, min_new_tokens=1, do_sample=False)
        assert list(best.tokens) == written[0, 1 if network.config.is_encoder_decoder else len(prompt) :].tolist()


def test_beams_and_draws_carry_their_true_probabilities(network):
    for prompt, found in zip(PROMPTS * 2, searched(network, PROMPTS) + drawn(network, PROMPTS), strict=True):
        assert found.log_probability == pytest.approx(log_probability(network, prompt, found.tokens), abs=1e-3)
        pairs = list(zip(found.tokens, found.tokens[1:], strict=False))
        assert len(set(pairs)) == len(pairs)


def test_a_sentence_does_not_depend_on_the_rest_of_the_batch(network):
    def written(prompts, seed):
        pairs = zip(searched(network, prompts), drawn(network, prompts, seed), strict=True)
        return [(best.tokens, other.tokens) for best, other in pairs]

    assert written(PROMPTS, 0) == [written([prompt], seed)[0] for seed, prompt in enumerate(PROMPTS)]


def test_the_loss_of_a_padded_batch_is_the_models_own(network):
    targets = [[80, END], [81, 82, 83, END], [84, END], [85, 86, END], [END]]
    examples = [
        Example(prompt, target)
        if network.config.is_encoder_decoder
        else Example([*prompt, *target[:-1]], [*[IGNORED] * (len(prompt) - 1), *target])
        for prompt, target in zip(PROMPTS, targets, strict=True)
    ]
    expected = -sum(log_probability(network, *pair) for pair in zip(PROMPTS, targets, strict=True))
    assert float(summed_loss(network, Padded.of(examples), None)) == pytest.approx(expected, rel=1e-5)


class Chain:
    """A writer whose next token depends on the last alone."""

    # From the start, 2 is likelier than 3, but only 3 is sure to end.
    NEXT = torch.tensor([[0, 0.3, 0.4, 0.3], [0.25] * 4, [0.3, 0.4, 0.3, 0], [0, 1, 0, 0]]).clamp(min=1e-9).log()

    def __init__(self):
        self.logits = self.NEXT[:1]

    def keep(self, rows):
        pass

    def advance(self, tokens):
        self.logits = self.NEXT[tokens]


def test_a_wider_beam_finds_the_likelier_sentence_and_a_bonus_a_longer_one():
    def best(beam, bonus):
        return beam_search(Chain(), Rules(END, max_tokens=3, no_repeat=0), beam, bonus)[0].tokens

    assert (best(1, 0), best(2, 0)) == ((2, END), (3, END))
    assert len(best(1, 1.0)) == 4


def test_a_sentence_is_never_empty():
    scores = RULES.log_probabilities(torch.tensor([[0.0, 9.0, 1.0]]), [Hypothesis(0)])
    assert scores.argmax() == 2


def test_groups_hold_every_example_once_and_keep_long_ones_apart():
    examples = [Example([5] * length, []) for length in (200, 3, 4, 210, 5)]
    assert [[len(each.inputs) for each in group] for group in by_length(examples)] == [[3, 4, 5], [200, 210]]
