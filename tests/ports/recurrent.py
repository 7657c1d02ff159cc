"""The twin of recurrent.cpp."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

WORDS, WIDTH, HIDDEN, LAYERS, PADDING = 11, 6, 10, 2, 0


class Translator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(WORDS, WIDTH)
        self.encoder = nn.LSTM(WIDTH, HIDDEN, LAYERS, batch_first=True, bidirectional=True)
        self.bridge = nn.Linear(HIDDEN, HIDDEN)
        self.decoder = nn.GRU(WIDTH, HIDDEN, LAYERS, batch_first=True)
        self.w_a = nn.Parameter(torch.randn(HIDDEN, 2 * HIDDEN))
        self.w_c = nn.Linear(3 * HIDDEN, HIDDEN, bias=False)
        self.w_s = nn.Linear(HIDDEN, WORDS, bias=False)

    def forward(self, source: Tensor, so_far: Tensor) -> Tensor:
        memory, (last_h, last_c) = self.encoder(self.embed(source))
        first = self.bridge(last_h + last_c).unflatten(0, (LAYERS, 2)).sum(1).tanh()
        h, _ = self.decoder(self.embed(so_far), first)

        scores = torch.einsum("bti,ij,bsj->bts", h, self.w_a, memory)
        alignment = scores.masked_fill((source == PADDING)[:, None], -torch.inf).softmax(-1)
        context = torch.einsum("bts,bsj->btj", alignment, memory)
        return self.w_s(self.w_c(torch.cat([context, h], -1)).tanh())


def build() -> tuple[nn.Module, dict[str, Tensor]]:
    source = torch.randint(1, WORDS, (3, 9))
    source[1, 6:] = PADDING
    return Translator(), {"source": source, "target": torch.randint(1, WORDS, (3, 8))}


def loss(translator: nn.Module, inputs: dict[str, Tensor]) -> Tensor:
    logits = translator(inputs["source"], inputs["target"][:, :-1])
    return F.cross_entropy(logits.mT, inputs["target"][:, 1:])
