"""The twin of vocos.cpp."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

N_MELS, WIDTH, LAYERS, N_FFT, HOP, RATE = 10, 16, 2, 64, 16, 8000
WINDOW = torch.hann_window(N_FFT)


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.dwconv = nn.Conv1d(WIDTH, WIDTH, 7, padding=3, groups=WIDTH)
        self.norm = nn.LayerNorm(WIDTH, eps=1e-6)
        self.pwconv1 = nn.Linear(WIDTH, 3 * WIDTH)
        self.pwconv2 = nn.Linear(3 * WIDTH, WIDTH)
        self.gamma = nn.Parameter(torch.rand(WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        h = self.pwconv2(F.gelu(self.pwconv1(self.norm(self.dwconv(x).mT))))
        return x + (self.gamma * h).mT


class Backbone(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Conv1d(N_MELS, WIDTH, 7, padding=3)
        self.norm = nn.LayerNorm(WIDTH, eps=1e-6)
        self.convnext = nn.Sequential(*(Block() for _ in range(LAYERS)))
        self.final_layer_norm = nn.LayerNorm(WIDTH, eps=1e-6)

    def forward(self, mel: Tensor) -> Tensor:
        return self.final_layer_norm(self.convnext(self.norm(self.embed(mel).mT).mT).mT)


class Head(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.out = nn.Linear(WIDTH, N_FFT + 2)

    def forward(self, h: Tensor) -> Tensor:
        log_magnitude, phase = self.out(h).mT.chunk(2, 1)
        return torch.polar(log_magnitude.exp().clamp(max=100), phase)


def stft(audio: Tensor) -> Tensor:
    return torch.stft(audio, N_FFT, HOP, window=WINDOW, return_complex=True)


def log_mel(audio: Tensor) -> Tensor:
    hz = 700 * torch.linspace(0, math.log1p(RATE / 2 / 700), N_MELS + 2).expm1()[:, None]
    bins = torch.linspace(0, RATE / 2, N_FFT // 2 + 1)
    rising = (bins - hz[:-2]) / (hz[1:-1] - hz[:-2])
    falling = (hz[2:] - bins) / (hz[2:] - hz[1:-1])
    return (torch.minimum(rising, falling).relu() @ stft(audio).abs()).clamp(min=1e-7).log()


def anti_wrapped(angle: Tensor) -> Tensor:
    return (angle - math.tau * (angle / math.tau).round()).abs()


def build() -> tuple[nn.Module, dict[str, Tensor]]:
    vocos = nn.ModuleDict({"backbone": Backbone(), "head": Head()})
    return vocos, {"audio": 0.3 * torch.randn(2, 12 * HOP)}


def loss(vocos: nn.Module, inputs: dict[str, Tensor]) -> Tensor:
    audio = inputs["audio"]
    spectrum = vocos.head(vocos.backbone(log_mel(audio)))
    made = torch.istft(spectrum, N_FFT, HOP, window=WINDOW)
    error = spectrum.angle() - stft(audio).angle()
    angles = error, error.diff(dim=1), error.diff(dim=2)
    return F.l1_loss(log_mel(made), log_mel(audio)) + sum(anti_wrapped(a).mean() for a in angles)
