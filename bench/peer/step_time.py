#!/usr/bin/env python3
"""Time one PyTorch training step of a workload on the CPU, and print it as a line of JSON.

A step is: draw noise, forward, loss, backward, clip, optimiser, EMA. PyTorch's fastest form differs
by machine, so run the variants (--bf16, --channels-last, --compile) and compare with the best.
"""

import argparse
import json
import math
import resource
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from models import build, load_config, stft_loss
from muon import Muon, hidden_weights

RECIPES = load_config("recipes")


def loss_function(
    model: torch.nn.Module, config: dict, batch: int, device: str
) -> Callable[[], torch.Tensor]:
    kind = config["_class_name"]
    shape: tuple[int, ...]
    if kind.endswith("2DModel"):
        shape = (batch, config["in_channels"], config["sample_size"], config["sample_size"])
    else:
        shape = (batch, 1, config["segment_samples"])
    clean = torch.rand(shape, device=device) * 2 - 1

    def codec_loss() -> torch.Tensor:
        output, commitment = model(clean)
        return (
            stft_loss(output, clean, config["stft_sizes"]) + F.l1_loss(output, clean) + commitment
        )

    if kind == "Codec":
        return codec_loss
    if kind.startswith("Spectral"):
        return lambda: model(clean[:, 0])
    if kind == "DiffWave":
        frames = config["segment_samples"] // math.prod(config["upsample_strides"])
        mel = torch.randn(batch, config["n_mels"], frames, device=device)
    labels = torch.randint(0, 10, (batch,), device=device) if kind.startswith("DiT") else None

    def diffusion_loss() -> torch.Tensor:
        t, noise = torch.randint(0, 1000, (batch,), device=device), torch.randn_like(clean)
        angle = (t * (math.pi / 2000)).view(-1, *[1] * (clean.dim() - 1))
        noisy = angle.cos() * clean + angle.sin() * noise
        output = model(noisy, t, mel) if kind == "DiffWave" else model(noisy, t, labels).sample
        return F.mse_loss(output, angle.cos() * noise - angle.sin() * clean)

    return diffusion_loss


class Trainer:
    """A model with its optimiser and its average."""

    def __init__(self, model: torch.nn.Module, device: str, bf16: bool, muon: bool = False) -> None:
        self.device, self.bf16, self.model = device, bf16, model
        self.parameters = list(model.parameters())
        self.ema = [p.detach().clone() for p in self.parameters]
        hidden = hidden_weights(model) if muon else []
        rest = [p for p in self.parameters if all(p is not weight for weight in hidden)]
        self.optimizers = [torch.optim.AdamW(rest, 1e-4, fused=True, capturable=device == "cuda")]
        if muon:
            self.optimizers.append(Muon(hidden, 1e-4, torch.bfloat16 if bf16 else torch.float32))

    def step(self, loss: Callable[[], torch.Tensor]) -> None:
        self.model.zero_grad()
        with torch.autocast(self.device, torch.bfloat16, enabled=self.bf16):
            value = loss()
        value.backward()
        torch.nn.utils.clip_grad_norm_(self.parameters, 1.0, foreach=True)
        for optimizer in self.optimizers:
            optimizer.step()
        with torch.no_grad():
            torch._foreach_lerp_(self.ema, self.parameters, 0.001)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", help=f"one of {', '.join(RECIPES)}, or a config file")
    parser.add_argument("--batch-size", type=int)
    parser.add_argument("--optimizer", choices=("adamw", "muon"))
    parser.add_argument("--steps", type=int, default=7)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--bf16", action="store_true")
    parser.add_argument("--channels-last", action="store_true")
    parser.add_argument("--compile", nargs="?", const="default", metavar="MODE")
    parser.add_argument("--serve", action="store_true", help="time again for each line of input")
    args = parser.parse_args()

    torch.set_num_threads(args.threads)
    named = args.workload in RECIPES
    config = load_config(args.workload) if named else json.loads(Path(args.workload).read_text())
    recipe = RECIPES.get(args.workload, {"batch_size": 1, "optimizer": "adamw"})
    batch = args.batch_size or recipe["batch_size"]
    model = build(config)
    if args.channels_last:
        model = model.to(memory_format=torch.channels_last)
    trainer = Trainer(model, "cpu", args.bf16, (args.optimizer or recipe["optimizer"]) == "muon")
    forward = torch.compile(model, mode=args.compile) if args.compile else model
    loss = loss_function(forward, config, batch, "cpu")

    def seconds() -> float:
        start = time.perf_counter()
        trainer.step(loss)
        return time.perf_counter() - start

    for _ in sys.stdin if args.serve else [None]:
        times = [seconds() for _ in range(2 + args.steps)]
        result = {
            "workload": args.workload,
            "batch_size": batch,
            "parameters": sum(p.numel() for p in trainer.parameters),
            "step_ms": round(1000 * statistics.median(times[2:]), 2),
            "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
            "torch": torch.__version__,
        }
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
