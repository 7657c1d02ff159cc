#!/usr/bin/env python3
"""Compare one step's loss and every parameter's gradient with PyTorch's.

It needs PyTorch, diffusers and safetensors, and `cmake --build --preset release -t model_step`.
A gradient may differ by a share of its own largest value (1e-3 unless the case says otherwise),
plus 1e-6 of the model's largest.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from diffusers import DiTTransformer2DModel, ModelMixin, UNet2DModel
from models import Codec, DiffWave, build, load_config, stft_loss
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

ROOT = Path(__file__).resolve().parents[2]

Config = dict[str, Any]
Tensors = dict[str, Tensor]


@dataclass
class Case:
    """`model_step` picks its own model by the config's `_class_name`."""

    config: Config
    model: nn.Module
    inputs: Tensors
    loss: Callable[[], Tensor]
    tolerance: float = 1e-3
    # The name that tapegrad has for one of the model's tensors.
    rename: Callable[[str], str] = str


UNET_TINY: Config = {
    "_class_name": "UNet2DModel",
    "sample_size": 8,
    "block_out_channels": [8, 16],
    "layers_per_block": 1,
    "down_block_types": ["DownBlock2D", "AttnDownBlock2D"],
    "up_block_types": ["AttnUpBlock2D", "UpBlock2D"],
    "norm_num_groups": 4,
}
UNET_VARIANTS: dict[str, Config] = {
    "defaults": {},
    "classes": {"num_class_embeds": 5},
    "dropout": {"dropout": 0.3},
    "scale-shift": {"resnet_time_scale_shift": "scale_shift"},
    "scale-shift-groups": {"resnet_time_scale_shift": "scale_shift", "attn_norm_num_groups": 2},
    "downsample-padding": {"downsample_padding": 0},
    "freq-shift": {"freq_shift": 1},
    "sines-first": {"flip_sin_to_cos": False},
    "no-attention": {"add_attention": False},
    "no-middle": {"mid_block_type": None},
    "one-head": {"attention_head_dim": None},
    "uneven-heads": {"attention_head_dim": 6},
    "non-square": {"sample_size": [6, 10], "in_channels": 4, "out_channels": 2},
    "norm-eps": {"norm_eps": 0.1},
    "time-width": {"time_embedding_dim": 20},
    "centred": {"center_input_sample": True},
    "odd-width": {"block_out_channels": [9, 12], "norm_num_groups": 3},
    "deep": {
        "block_out_channels": [8, 24, 16],
        "layers_per_block": 2,
        "down_block_types": ["AttnDownBlock2D", "DownBlock2D", "DownBlock2D"],
        "up_block_types": ["UpBlock2D", "AttnUpBlock2D", "AttnUpBlock2D"],
    },
}
DIT_VARIANTS: dict[str, Config] = {
    "small": {},
    "variance": {"out_channels": 6, "activation_fn": "gelu", "dropout": 0.3},
    "geglu": {"activation_fn": "geglu", "attention_bias": False},
    "swiglu": {"activation_fn": "swiglu", "norm_elementwise_affine": True, "norm_eps": 0.1},
}


def denoiser(config: Config) -> Case:
    is_unet = config["_class_name"] == "UNet2DModel"
    model = (UNet2DModel if is_unet else DiTTransformer2DModel).from_config(config).eval()
    size = config["sample_size"]
    size = size if isinstance(size, list) else [size, size]
    inputs = {
        "x": torch.randn(3, model.config.in_channels, *size),
        "timesteps": torch.tensor([0, 417, 999]),
        "target": torch.randn(3, model.config.out_channels, *size),
    }
    if not is_unet or model.class_embedding is not None:
        inputs["labels"] = torch.tensor([4, 0, 4])

    def loss() -> Tensor:
        output = model(inputs["x"], inputs["timesteps"], inputs.get("labels")).sample
        return F.mse_loss(output, inputs["target"])

    return Case(config, model, inputs, loss)


def diffwave() -> Case:
    config = load_config("diffwave")
    model = DiffWave(config)
    x, target = torch.randn(2, 2, 1, 1024)
    t, mel = torch.tensor([3, 870]), torch.randn(2, config["n_mels"], 16)
    inputs = {"x": x, "timesteps": t, "mel": mel, "target": target.clone()}
    return Case(config, model, inputs, lambda: F.mse_loss(model(x, t, mel), target))


def codec(changes: Config) -> Case:
    config = load_config("codec") | changes
    model = Codec(config)
    x = 0.3 * torch.randn(2, 1, config["segment_samples"])

    def loss() -> Tensor:
        output, commitment = model(x)
        return commitment + F.l1_loss(output, x) + stft_loss(output, x, config["stft_sizes"])

    def rename(name: str) -> str:
        short = name.replace("parametrizations.weight.original", "weight_")
        return short.replace("weight_0", "weight_g").replace("weight_1", "weight_v")

    # The logarithm of small magnitudes amplifies rounding.
    return Case(config, model, {"x": x}, loss, tolerance=2e-2, rename=rename)


def spectral(workload: str) -> Case:
    config = load_config(workload)
    model = build(config).eval()
    x = 0.3 * torch.randn(2, config["segment_samples"])
    return Case(config, model, {"x": x}, lambda: model(x))


class SelfAttention(nn.MultiheadAttention):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x, x, x)[0]


def layers() -> Case:
    model = nn.Sequential(
        nn.Conv1d(3, 8, 4, padding="same", dilation=3),
        nn.BatchNorm1d(8),
        nn.GELU(),
        nn.Conv1d(8, 8, 5, padding=2, groups=2, padding_mode="reflect"),
        nn.InstanceNorm1d(8, affine=True),
        nn.ELU(),
        nn.utils.weight_norm(nn.Conv1d(8, 6, 2, padding="same", padding_mode="circular")),
        nn.utils.spectral_norm(nn.ConvTranspose1d(6, 4, 5, 2, padding=2, output_padding=1)),
        nn.AvgPool1d(2),
        SelfAttention(12, 3, batch_first=True),
        nn.LayerNorm((4, 12)),
        nn.Softplus(),
        nn.utils.spectral_norm(nn.Linear(12, 5)),
        nn.RMSNorm(5, eps=1e-6),
    )
    inputs = {"x": torch.randn(2, 3, 12), "target": torch.randn(2, 4, 5)}
    return Case(
        {"_class_name": "Layers"},
        model,
        inputs,
        lambda: F.mse_loss(model(inputs["x"]), inputs["target"]),
    )


def variants(name: str, base: Config, all_changes: dict[str, Config]) -> dict[str, partial[Case]]:
    return {f"{name}-{key}": partial(denoiser, base | keys) for key, keys in all_changes.items()}


CASES: dict[str, Callable[[], Case]] = {
    "unet-small": lambda: denoiser(load_config("unet-small")),
    "diffwave": diffwave,
    "codec": lambda: codec({}),
    "codec-odd-strides": lambda: codec({"strides": [3, 5], "segment_samples": 1500}),
    "default-vocoder": lambda: spectral("default-vocoder"),
    "default-codec": lambda: spectral("default-codec"),
    **variants("unet", UNET_TINY, UNET_VARIANTS),
    **variants("dit", load_config("dit-small"), DIT_VARIANTS),
    "layers": layers,
}


def run_tapegrad(case: Case, program: Path, folder: Path) -> Tensors:
    weights = {case.rename(name): value for name, value in case.model.state_dict().items()}
    for name, tensors in ("weights", weights), ("inputs", case.inputs):
        dense = {key: value.contiguous() for key, value in tensors.items()}
        save_file(dense, folder / f"{name}.safetensors")
    (folder / "config.json").write_text(json.dumps(case.config))
    subprocess.run([program, folder], check=True)
    return load_file(folder / "result.safetensors")


def run_pytorch(case: Case) -> Tensors:
    loss = case.loss()
    loss.backward()
    return {
        "loss": loss.detach(),
        **{f"grad.{case.rename(name)}": p.grad for name, p in case.model.named_parameters()},
        **{f"state.{case.rename(name)}": x for name, x in case.model.state_dict().items()},
    }


def worst_error(ours: Tensors, theirs: Tensors, tolerance: float) -> tuple[float, str]:
    """The largest difference as a share of what is allowed, and whose it is."""
    for name in sorted(ours.keys() | theirs.keys()):
        if name not in ours or name not in theirs or ours[name].shape != theirs[name].shape:
            return float("inf"), name
    floor = 1e-6 * max(x.abs().max() for name, x in theirs.items() if name.startswith("grad."))
    shares = {
        name: (ours[name] - x).abs().max() / (tolerance * x.abs().max() + floor)
        for name, x in theirs.items()
    }
    return max((float(share.nan_to_num(float("inf"))), name) for name, share in shares.items())


def changed_keys(case: Case, folder: Path) -> list[str]:
    """Where diffusers reads the config that tapegrad wrote otherwise than the one it was given."""
    if not isinstance(case.model, ModelMixin):
        return []
    written = case.model.from_config(json.loads((folder / "written.json").read_text())).config
    given = case.model.config
    return [key for key in given if not key.startswith("_") and written[key] != given[key]]


def check(name: str, program: Path) -> bool:
    torch.manual_seed(0)
    case = CASES[name]()
    with torch.no_grad():
        # Norms start at 1 and 0, which would hide a swapped or missing one.
        for parameter in case.model.parameters():
            if parameter.dim() == 1:
                parameter += 0.1 * torch.randn_like(parameter)
    with tempfile.TemporaryDirectory() as folder:
        ours = run_tapegrad(case, program, Path(folder))
        changed = changed_keys(case, Path(folder))
    share, tensor = worst_error(ours, run_pytorch(case), case.tolerance)
    passed = share <= 1 and not changed
    print(f"{'ok  ' if passed else 'FAIL'} {name:24} {share:7.1%} of the tolerance, in {tensor}")
    if changed:
        print(f"     the written config changes {', '.join(changed)}")
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)}")
    parser.add_argument("--program", type=Path, default=ROOT / "build/release/tests/model_step")
    args = parser.parse_args()
    if unknown := set(args.cases) - CASES.keys():
        parser.error(f"there is no case {', '.join(sorted(unknown))}")
    warnings.simplefilter("ignore")
    results = [check(name, args.program) for name in args.cases or CASES]
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
