import torch

from raycipe_models.captioning.config import CaptionerConfig
from raycipe_models.captioning.layout import Layout
from raycipe_models.captioning.output import Lexicon, OutputHead
from raycipe_models.captioning.search import search
from raycipe_models.captioning.words import BOS, EOS, PAD
from tests.reference.svpc import plain_greedy, plain_search

WORDS, WIDTH, SENTENCES, LONGEST = 12, 8, 20, 6


@torch.no_grad()
def test_search_agrees_with_the_plain_one_and_drops_finished_rows():
    torch.manual_seed(0)
    head = OutputHead(WORDS, CaptionerConfig(width=WIDTH, heads=1), copies=False).double()
    head.words.weight.mul_(3)
    head.words.bias[EOS] += 2
    vectors, starts = torch.randn(WORDS, WIDTH).double(), torch.randn(SENTENCES, WIDTH).double()
    rows_computed = []

    def lexicon(rows):
        return Lexicon(torch.full((rows,), WORDS), WORDS, None, None)

    def advance(ids, layout, state, offset):
        rows_computed.append(len(ids))
        state = (state.roll(1, 1) + vectors[ids]).tanh()
        return state, state

    def batched(beam):
        found = search(advance, starts, head, lexicon(SENTENCES), beam, LONGEST)[0].tolist()
        return [[word for word in ids if word != PAD] for ids in found]

    def after(start):
        def next_logs(ids):
            state = start
            for word in [BOS, *ids]:
                state = (state.roll(1) + vectors[word]).tanh()
            return head(state[None], Layout.of_lengths([1]), lexicon(1)).logs[0]

        return next_logs

    greedy = batched(1)
    assert greedy == [plain_greedy(after(start), LONGEST) for start in starts]
    assert sum(rows_computed) == sum(map(len, greedy)) < SENTENCES * LONGEST
    assert {ids[-1] == EOS for ids in greedy} == {True, False}
    for beam in (2, 5):
        assert greedy != batched(beam) == [plain_search(after(start), beam, LONGEST) for start in starts]
