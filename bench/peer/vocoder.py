#!/usr/bin/env python3
"""Print a vocoder's loss on held-out 8 kHz clips, with the same noise for either library.

Give a run of `tapegrad train vocoder --model workloads/diffwave.json`, or a folder of clips on
which PyTorch is to train the same model by the same recipe.
"""

import argparse
import math
from pathlib import Path

import h5py
import soundfile
import torch
import torch.nn.functional as F
from models import DiffWave, load_config
from torch import Tensor

CONFIG = load_config("diffwave")
SAMPLES, N_FFT, HOP = CONFIG["segment_samples"], CONFIG["n_fft"], 64


def read_clips(folder: Path) -> list[Tensor]:
    """Each is scaled to a peak of 0.95, and padded to a segment."""
    clips = [torch.tensor(soundfile.read(f)[0]).float() for f in sorted(folder.glob("*.wav"))]
    return [F.pad(x * 0.95 / x.abs().max(), (0, max(0, SAMPLES - len(x)))) for x in clips]


def log_mel(wave: Tensor) -> Tensor:
    top = math.log1p(CONFIG["sample_rate"] / 2 / 700)
    hz = 700 * torch.linspace(0, top, CONFIG["n_mels"] + 2).expm1()[:, None]
    bins = torch.arange(N_FFT // 2 + 1) * CONFIG["sample_rate"] / N_FFT
    rising, falling = (bins - hz[:-2]) / (hz[1:-1] - hz[:-2]), (hz[2:] - bins) / (hz[2:] - hz[1:-1])
    window = torch.hann_window(N_FFT)
    z = torch.stft(wave, N_FFT, HOP, window=window, pad_mode="constant", return_complex=True)
    mel = torch.minimum(rising, falling).clamp(min=0) @ z[..., :-1].abs()
    return (mel * 2 / N_FFT + 1e-4).log10() / 2 + 1


def velocity_loss(model: DiffWave, clean: Tensor, t: Tensor) -> Tensor:
    curve = ((torch.arange(1001) / 1000 + 0.008) / 1.008 * math.pi / 2).cos()
    signal = (curve[t[:, None] + 1] / curve[0]).clamp(0, 1)
    spread, noise = (1 - signal**2).sqrt(), torch.randn_like(clean)
    output = model((signal * clean + spread * noise)[:, None], t, log_mel(clean))
    return F.mse_loss(output[:, 0], signal * noise - spread * clean)


def train(model: DiffWave, clips: list[Tensor], steps: int) -> None:
    items = [clip for clip in clips for _ in range(math.ceil(len(clip) / SAMPLES))]
    optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.99), fused=True)
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = 2e-3 * min((step + 1) / 30, 1, 2 - 2 * step / steps)
        segments = [items[i].unfold(0, SAMPLES, 1) for i in torch.randint(len(items), (4,))]
        clean = torch.stack([each[torch.randint(len(each), ())] for each in segments])
        optimizer.zero_grad()
        velocity_loss(model, clean, torch.randint(1000, (4,))).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()


@torch.no_grad()
def held_out_loss(model: DiffWave, clips: list[Tensor]) -> float:
    """Of every fifth clip, at levels that cover the schedule evenly."""
    torch.manual_seed(0)
    clean = torch.stack([clip[:SAMPLES] for clip in clips[::5]])
    t = (torch.randperm(len(clean)) * 1000 + 500) // len(clean)
    losses = [velocity_loss(model, x[None], i[None]) for x, i in zip(clean, t, strict=True)]
    return float(torch.stack(losses).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a run, or clips to train on")
    parser.add_argument("held_out", type=Path)
    parser.add_argument("--steps", type=int, default=300)
    args = parser.parse_args()

    torch.manual_seed(0)
    model = DiffWave(CONFIG)
    if (args.source / "checkpoint.h5").exists():
        with h5py.File(args.source / "checkpoint.h5") as file:
            model.load_state_dict({name: torch.tensor(x[()]) for name, x in file["model"].items()})
    else:
        train(model, read_clips(args.source), args.steps)
    print(f"{held_out_loss(model, read_clips(args.held_out)):.5f}")


if __name__ == "__main__":
    main()
