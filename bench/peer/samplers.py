#!/usr/bin/env python3
"""Compare `tapegrad sample` with diffusers' schedulers, from the same noise.

It needs PyTorch and diffusers. Each case is a pipeline folder that diffusers writes, with a tiny
random UNet. Samples may differ by 2e-3 of the largest value, or by 2e-3 where that is below 1.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import diffusers
import numpy as np
import torch
from torch import Tensor

ROOT = Path(__file__).resolve().parents[2]
TOLERANCE = 2e-3

SCHEDULERS = {
    "ddim": diffusers.DDIMScheduler,
    "euler": diffusers.EulerDiscreteScheduler,
    "heun": diffusers.HeunDiscreteScheduler,
    "dpmpp-2m": diffusers.DPMSolverMultistepScheduler,
}
VELOCITY = {"prediction_type": "v_prediction", "timestep_spacing": "trailing"}
ALL = tuple(SCHEDULERS)
# Diffusers' Heun diverges from nearly pure noise, and its DDIM misses the timesteps of linspace.
NO_HEUN = ("ddim", "euler", "dpmpp-2m")
NO_DDIM = ("euler", "heun", "dpmpp-2m")
CASES: dict[str, tuple[dict[str, Any], tuple[str, ...]]] = {
    "a run's": ({**VELOCITY, "beta_schedule": "squaredcos_cap_v2"}, NO_HEUN),
    "leading, noise": ({"timestep_spacing": "leading"}, ALL),
    "linspace, sample": ({"timestep_spacing": "linspace", "prediction_type": "sample"}, NO_DDIM),
    "offset, no clipping": (
        {
            "timestep_spacing": "leading",
            "beta_schedule": "scaled_linear",
            "prediction_type": "v_prediction",
            "steps_offset": 1,
            "clip_sample": False,
            "set_alpha_to_one": False,
        },
        ALL,
    ),
    "zero terminal SNR": ({**VELOCITY, "rescale_betas_zero_snr": True}, NO_HEUN),
    "Karras sigmas": ({**VELOCITY, "use_karras_sigmas": True}, NO_DDIM),
}


@torch.no_grad()
def sample(unet: Any, scheduler: Any, noise: Tensor, steps: int) -> Tensor:
    scheduler.set_timesteps(steps)
    scales = hasattr(scheduler, "scale_model_input")
    x = noise * scheduler.init_noise_sigma if scales else noise
    for t in scheduler.timesteps:
        output = unet(scheduler.scale_model_input(x, t) if scales else x, t).sample
        x = scheduler.step(output, t, x).prev_sample
    return x


def compare(program: Path, folder: Path, unet: Any, sampler: str, scheduler: Any) -> float:
    """The largest difference, over step counts that divide the schedule's."""
    noise = torch.randn(2, 3, 8, 8)
    np.save(folder / "noise.npy", noise.numpy())
    worst = 0.0
    for steps in (4, 20):
        command = [program, "sample", folder, "--noise", folder / "noise.npy", "--device", "cpu"]
        command += ["--sampler", sampler, "--steps", str(steps), "--out", folder / "ours.npy"]
        subprocess.run([str(part) for part in command], check=True, capture_output=True)
        theirs = sample(unet, scheduler, noise, steps)
        difference = (torch.from_numpy(np.load(folder / "ours.npy")) - theirs).abs().max()
        share = difference / theirs.abs().max().clamp(min=1)
        worst = max(worst, float(share.nan_to_num(nan=float("inf"))))
    return worst


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=ROOT / "build/release/bin/tapegrad")
    program = parser.parse_args().program
    diffusers.logging.set_verbosity_error()
    torch.manual_seed(0)
    unet = diffusers.UNet2DModel(
        sample_size=8,
        block_out_channels=(8, 16),
        down_block_types=("DownBlock2D", "AttnDownBlock2D"),
        up_block_types=("AttnUpBlock2D", "UpBlock2D"),
        layers_per_block=1,
        norm_num_groups=4,
    ).eval()

    cases = [
        (
            name,
            sampler,
            SCHEDULERS[sampler].from_config({"beta_start": 1e-4, "beta_end": 0.02} | keys),
        )
        for name, (keys, samplers) in CASES.items()
        for sampler in samplers
    ]
    cases.append(("flow", "euler", diffusers.FlowMatchEulerDiscreteScheduler()))
    failures = 0
    for name, sampler, scheduler in cases:
        with tempfile.TemporaryDirectory() as folder:
            diffusers.DDPMPipeline(unet, scheduler).save_pretrained(folder)
            difference = compare(program, Path(folder), unet, sampler, scheduler)
        failures += difference > TOLERANCE
        print(f"{name:20} {sampler:9} {difference:.1e}{'  FAILED' * (difference > TOLERANCE)}")
    print(f"{len(cases) - failures} passed, {failures} failed")
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
