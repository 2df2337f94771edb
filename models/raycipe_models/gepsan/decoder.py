"""The LSTM that writes a sentence from one vector."""

from collections.abc import Sequence
from contextlib import nullcontext

import torch
from torch import Tensor, nn

from raycipe_models.cross_entropy import summed_cross_entropy
from raycipe_models.gepsan.batch import END, PAD, SEGMENT, START, UNKNOWN, Sentences
from raycipe_models.gepsan.config import GepsanConfig


class SentenceDecoder(nn.Module):
    def __init__(self, words: int, config: GepsanConfig) -> None:
        super().__init__()
        self.conditions_every_word = config.condition_every_word
        self.embedding = nn.Embedding(words, config.word_width)
        self.condition = nn.Linear(config.width, config.word_width)
        self.lstm = nn.LSTM(config.word_width, config.decoder_width, config.decoder_layers)
        self.output = nn.Linear(config.decoder_width, words)

    def cross_entropies(self, vectors: Sequence[Tensor], sentences: Sentences) -> list[Tensor]:
        """The summed loss of the same sentences under each `[sentences, width]` conditioning, in one pass.

        Dense segments take the fused LSTM kernel, which a packed sequence does not on a CPU.
        """
        ways = len(vectors)
        first = self.condition(torch.stack(list(vectors), dim=1))[None]
        outputs, state = [], None
        for index, rows in enumerate(sentences.alive):
            start = index * SEGMENT
            words = self.embedding(sentences.inputs[max(0, start - 1) : start + SEGMENT - 1, :rows])
            inputs = words[:, :, None].expand(-1, -1, ways, -1)
            if self.conditions_every_word:
                inputs = inputs + first[:, :rows]
            if state is None:
                inputs = torch.cat([first.to(inputs.dtype), inputs])
            else:
                state = tuple(part[:, : rows * ways].contiguous() for part in state)
            # cuDNN's autocast knows only float16, in which these small gradients would vanish.
            with torch.autocast("cuda", enabled=False) if inputs.is_cuda else nullcontext():
                output, state = self.lstm(inputs.flatten(1, 2), state)
            outputs.append(output.reshape(-1, ways, output.shape[-1]))
        hidden = torch.cat(outputs).index_select(0, sentences.real)
        return [summed_cross_entropy(way, self.output, sentences.targets) for way in hidden.unbind(1)]

    def greedy(self, vectors: Tensor, max_words: int, allow_unknown: bool = True) -> list[list[int]]:
        """Word ids for each vector. A row leaves the batch when it ends."""
        written = torch.full((len(vectors), max_words), PAD, device=vectors.device)
        rows = torch.arange(len(vectors), device=vectors.device)
        first = self.condition(vectors)
        _, state = self.lstm(first[None])
        # A trained decoder always opens with <start>, so that position is not scored.
        last = torch.full_like(rows, START)
        for position in range(max_words):
            inputs = self.embedding(last) + first[rows] if self.conditions_every_word else self.embedding(last)
            output, state = self.lstm(inputs[None], state)
            logits = self.output(output[0])
            if not allow_unknown:
                logits[:, UNKNOWN] = -torch.inf
            last = logits.argmax(-1)
            going = (last != END).nonzero()[:, 0]
            if len(going) == 0:
                break
            rows, last, state = rows[going], last[going], tuple(part[:, going] for part in state)
            written[rows, position] = last
        return [[word for word in row if word not in (PAD, START)] for row in written.tolist()]
