"""The default vocoder and codec in PyTorch. Each takes waves (N, samples) and returns its loss."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# Levels, turns in time and turns in frequency, each (N, frames, bins). A network adds its doubts.
Spectra = tuple[Tensor, ...]


def stft(waves: Tensor, n_fft: int, hop: int) -> Tensor:
    window = torch.hann_window(n_fft, device=waves.device)
    z = torch.stft(waves, n_fft, hop, window=window, pad_mode="constant", return_complex=True)
    return z.transpose(1, 2)


def analyse(waves: Tensor, hop: int) -> Spectra:
    frames = waves.size(1) // hop
    z = stft(F.pad(waves, (hop, 0)), 4 * hop, hop)[:, : frames + 1]
    phases = z.angle()
    own_turns = torch.arange(z.size(2), device=waves.device) % 4 * (math.pi / 2)
    return (
        (z[:, 1:].abs() / (2 * hop) + 1e-6).log(),
        phases.diff(dim=1) - own_turns,
        F.pad(phases[:, 1:].diff(dim=2), (1, 0)) - math.pi,
    )


def spectra_loss(made: Spectra, real: Spectra) -> Tensor:
    loudness = F.mse_loss((0.4 * made[0]).exp(), (0.4 * real[0]).exp())
    weights = (0.6 * real[0]).exp()
    misses = 1 - 0.5 * (made[1] - real[1]).cos() - 0.5 * (made[2] - real[2]).cos()
    misses = misses + 0.25 * (made[3] - misses.detach()).square()
    phase = ((weights * misses).mean((1, 2)) / (weights.mean((1, 2)) + 1e-3)).mean()
    return 1000 * loudness + 0.8 * phase


class FrameConv(nn.Conv1d):
    """Runs as a 2-D convolution, since only those keep their channels last."""

    def forward(self, x: Tensor) -> Tensor:
        weight, padding = self.weight[:, :, None], (0, self.padding[0])
        plane = x.mT[:, None].permute(0, 3, 1, 2)
        return F.conv2d(plane, weight, self.bias, padding=padding, groups=self.groups)[:, :, 0]


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.dwconv = FrameConv(width, width, 7, padding=3, groups=width)
        self.norm = nn.LayerNorm(width, eps=1e-6)
        self.pwconv1, self.pwconv2 = nn.Linear(width, 2 * width), nn.Linear(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.pwconv2(F.gelu(self.pwconv1(self.norm(self.dwconv(x).mT)))).mT


class Transpose(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.mT


class FrameNetwork(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, width: int, blocks: int, kernel: int = 3) -> None:
        first = FrameConv(inputs, width, kernel, padding=kernel // 2)
        last = (Transpose(), nn.LayerNorm(width), nn.Linear(width, outputs))
        super().__init__(first, *(Block(width) for _ in range(blocks)), *last)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.mT).float()


class SpectraNetwork(nn.Module):
    def __init__(self, inputs: int, config: dict) -> None:
        super().__init__()
        outputs = 8 * (config["hop_length"] + 1)
        self.layers = FrameNetwork(inputs, outputs, config["width"], config["blocks"])

    def forward(self, x: Tensor) -> Spectra:
        *parts, doubts = self.layers(x).reshape(x.size(0), 2 * x.size(1), -1).chunk(4, 2)
        return *parts, 0.25 * doubts + 0.3


def mel_filters(config: dict, n_fft: int) -> Tensor:
    top = math.log1p(config["sample_rate"] / 2 / 700)
    hz = 700 * torch.linspace(0, top, config["n_mels"] + 2).expm1()[:, None]
    bins = torch.arange(n_fft // 2 + 1) * config["sample_rate"] / n_fft
    rising, falling = (bins - hz[:-2]) / (hz[1:-1] - hz[:-2]), (hz[2:] - bins) / (hz[2:] - hz[1:-1])
    return torch.minimum(rising, falling).clamp(min=0)


class SpectralVocoder(nn.Module):
    def __init__(self, config: dict) -> None:
        super().__init__()
        self.hop, self.n_fft = config["hop_length"], config["n_fft"]
        self.network = SpectraNetwork(config["n_mels"], config)
        self.filters = mel_filters(config, self.n_fft)
        blends = mel_filters(config, 2 * self.hop).T.clone()
        blends[0, 0] = blends[-1, -1] = 1
        blends /= blends.sum(1, keepdim=True)
        scale = math.log(100)
        self.spread = scale * blends
        self.offsets = -blends @ (self.filters.sum(1).clamp(min=1).log() + scale)

    def forward(self, waves: Tensor) -> Tensor:
        mel = F.linear(stft(waves, self.n_fft, self.hop)[:, :-1].abs(), self.filters).float()
        bands = (mel * (2 / self.n_fft) + 1e-4).log10() / 2 + 1
        levels, *rest = self.network(2 * bands)
        between = bands.lerp(torch.cat([bands[:, 1:], bands[:, -1:]], 1), 0.5)
        twice_as_often = torch.stack([bands, between], 2).flatten(1, 2)
        levels = levels + F.linear(twice_as_often, self.spread, self.offsets)
        return spectra_loss((levels, *rest), analyse(waves, self.hop // 2))


class SpectralCodec(nn.Module):
    """It keeps no notes to revive idle codes, which spares PyTorch some work."""

    def __init__(self, config: dict) -> None:
        super().__init__()
        self.hop = config["hop_length"]
        latent = config["codebooks"] * (config["codebook_size"] - 1).bit_length() * 5 // 8
        self.encoder = FrameNetwork(
            2 * (self.hop + 1), latent, config["width"], config["encoder_blocks"], 1
        )
        self.codebooks = nn.ModuleList(
            nn.ModuleDict({"codebook": nn.Embedding(config["codebook_size"], latent)})
            for _ in range(config["codebooks"])
        )
        self.rates = nn.Embedding(config["codebooks"], latent)
        self.decoder = SpectraNetwork(latent, config)

    def forward(self, waves: Tensor) -> Tensor:
        n, count = waves.size(0), len(self.codebooks)
        real = analyse(waves, self.hop // 2)
        z = self.encoder(8 * (0.4 * real[0]).exp().reshape(n, -1, 2 * (self.hop + 1)))
        z = 0.5 * F.rms_norm(z, z.shape[-1:], eps=1e-6)
        last = torch.full((n,), count - 1)
        if self.training:
            last = torch.randint(10 * count, (n,)).minimum(last)
        left, total, error = z.detach(), 0, 0
        for index, stage in enumerate(self.codebooks):
            codes = stage.codebook.weight.detach()
            code = stage.codebook(F.linear(left, codes, -0.5 * codes.square().sum(1)).argmax(-1))
            total = total + code.detach() * (last >= index).view(-1, 1, 1)
            error = error + F.mse_loss(code, left)
            left = left - code.detach()
        levels, *rest = self.decoder(2 * (total + (z - z.detach()) + self.rates(last)[:, None]))
        commitment = 0.4 * error + 0.2 * F.mse_loss(z, z.detach() - left)
        return commitment + spectra_loss((2 * levels - 7, *rest), real)
