#!/usr/bin/env python3
"""Neural Amp Modeler's own model code, as the peer and the judge of `train effect`.

  amp.py train DATA --seconds 120   train its standard WaveNet with its recipe on DATA/train
  amp.py score DATA FILE.nam        play DATA/test/dry.wav through a .nam file with its reader

DATA is from data_sets.py. Both print the error-to-signal ratio on DATA/test/wet.wav, or on --wet,
as JSON. It needs `pip install --no-deps neural-amp-modeler`, and pydantic, wavio and librosa.
"""

import argparse
import importlib.util
import json
import sys
import time
from pathlib import Path
from typing import Any

import soundfile
import torch
import torch.nn.functional as F

# Its top-level module imports the whole trainer, with Lightning and a GUI.
if package := importlib.util.find_spec("nam"):
    sys.modules["nam"] = importlib.util.module_from_spec(package)
from nam.models import init_from_nam
from nam.models.recurrent import LSTM  # noqa: F401
from nam.models.wavenet import WaveNet

BATCH, SEGMENT = 16, 8192
# guitarix fades from bypass to its sound when it starts, which no model of that sound should learn.
FADE = 12000


def sound(file: Path) -> torch.Tensor:
    return torch.tensor(soundfile.read(file, dtype="float32")[0])


def stack(inputs: int, channels: int, outputs: int) -> dict[str, Any]:
    return {
        "input_size": inputs,
        "condition_size": 1,
        "channels": channels,
        "head": {"out_channels": outputs, "kernel_size": 1, "bias": outputs == 1},
        "kernel_size": 3,
        "dilations": [2**i for i in range(10)],
        "activation": "Tanh",
    }


def read(file: Path) -> torch.nn.Module:
    """Plug-ins read every version of the format, but this reader wants the newest one's keys."""
    saved = json.loads(file.read_text())
    for old in saved["config"].get("layers", []):
        if "head_size" in old:
            size, bias = old.pop("head_size"), old.pop("head_bias")
            old["head"] = {"out_channels": size, "kernel_size": 1, "bias": bias}
    return init_from_nam(saved)


def train(data: Path, seconds: float) -> tuple[torch.nn.Module, dict[str, float]]:
    torch.manual_seed(0)
    dry, wet = sound(data / "train/dry.wav"), sound(data / "train/wet.wav")
    stacks = [stack(1, 16, 8), stack(16, 8, 1)]
    model = WaveNet.init_from_config({"layers_configs": stacks, "head_scale": 0.02})
    context, optimizer = model.receptive_field - 1, torch.optim.Adam(model.parameters(), 0.004)
    steps, start = 0, time.perf_counter()
    while (used := (time.perf_counter() - start) / seconds) < 1:
        optimizer.param_groups[0]["lr"] = 0.004 * 0.993 ** (100 * used)
        starts = torch.randint(context, len(dry) - SEGMENT, (BATCH,))
        heard = torch.stack([dry[i - context : i + SEGMENT] for i in starts])
        target = torch.stack([wet[i : i + SEGMENT] for i in starts])
        optimizer.zero_grad()
        F.mse_loss(model(heard, pad_start=False), target).backward()
        optimizer.step()
        steps += 1
    return model, {"steps": steps, "step_seconds": (time.perf_counter() - start) / steps}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("action", choices=["train", "score"])
    parser.add_argument("data", type=Path)
    parser.add_argument("file", type=Path, nargs="?")
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--wet", type=Path)
    args = parser.parse_args()

    trains = args.action == "train"
    model, figures = train(args.data, args.seconds) if trains else (read(args.file), {})
    wet = sound(args.wet or args.data / "test/wet.wav")
    with torch.no_grad():
        errors = model.eval()(sound(args.data / "test/dry.wav")) - wet
    for name, first in (("esr", 0), ("settled_esr", FADE)):
        figures[name] = float(errors[first:].square().sum() / wet[first:].square().sum())
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
