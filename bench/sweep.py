#!/usr/bin/env python3
"""Time every op, forward and backward, beside PyTorch, and list those that are behind it.

PyTorch gets its faster memory format for each. `all` among the words lists those ahead too.
"""

import importlib
import itertools
import json
import math
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import measure
import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from sweep_cases import IN_THE_MODELS, OTHERS, Call, Input
from torch import Tensor

sys.path.append(str(measure.ROOT / "tests/conformance"))
PYTORCH = importlib.import_module("ops")


def conv1d_as_2d(x: Tensor, weight: Tensor, bias: Tensor, groups: int, **sizes: int) -> Tensor:
    plane = x.mT[:, None].permute(0, 3, 1, 2)
    stride, padding, dilation = (1, sizes["stride"]), (0, sizes["padding"]), (1, sizes["dilation"])
    return F.conv2d(plane, weight[:, :, None], bias, stride, padding, dilation, groups)


def image_from_u8(pixels: Tensor, scale: float, bias: float) -> Tensor:
    return pixels.permute(0, 3, 1, 2).float().mul_(scale).add_(bias)


# Where PyTorch has a faster way than the definition's. Only a 2-D convolution keeps channels last.
SHORT_CUTS: dict[str, Callable[..., Tensor]] = {
    "conv1d": conv1d_as_2d,
    "image_from_u8": image_from_u8,
    "weight_norm": lambda v, g: torch._weight_norm(v, g),
}


def draw(x: Input) -> Tensor:
    if isinstance(x.kind, int):
        return torch.randint(x.kind, x.shape)
    if x.kind == "bytes":
        return torch.randint(2, x.shape, dtype=torch.uint8)
    values = torch.rand(x.shape) + 0.5 if x.kind == "positive" else 0.3 * torch.randn(x.shape)
    return values.requires_grad_(x.kind != "constant")


def pytorch_seconds(call: Call, op: Callable[..., Tensor], channels_last: bool) -> float:
    inputs = {name: draw(x) for name, x in call.inputs().items()}
    for name, x in call.inputs().items():
        if channels_last and x.kind in ("image", "filters"):
            moved = inputs[name].detach().movedim(1, -1).contiguous().movedim(-1, 1)
            inputs[name] = moved.requires_grad_()
    leaves = [x for x in inputs.values() if x.requires_grad]
    values = inputs | call.arguments()

    def results() -> list[Tensor]:
        y = op(**values)
        return [x for x in (y if isinstance(y, tuple) else [y]) if x.requires_grad]

    dys = [torch.randn_like(y) for y in results()]
    times: list[float] = []
    while len(times) < 5 or sum(times) < 0.03:
        start = time.perf_counter()
        if ys := results():
            torch.autograd.grad(ys, leaves, dys)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def our_seconds(calls: list[Call]) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        for index, call in enumerate(calls):
            inputs = {name: draw(x).detach() for name, x in call.inputs().items()}
            save_file(inputs, Path(folder, f"{index}.safetensors"))
            kinds = {name: str(x.kind) for name, x in call.inputs().items()}
            job = {"op": call.op, "kinds": kinds, "arguments": call.arguments()}
            Path(folder, f"{index}.json").write_text(json.dumps(job))
        stems = (Path(folder, str(index)) for index in range(len(calls)))
        time.sleep(0.3)  # PyTorch's threads spin for a while.
        return list(map(float, measure.run(measure.BIN / "op_time", *stems)[0].split()))


def their_seconds(call: Call) -> float:
    has_images = any(x.kind == "image" for x in call.inputs().values())
    plain = getattr(PYTORCH, call.op)
    forms = itertools.product({plain, SHORT_CUTS.get(call.op, plain)}, {False, has_images})
    return min(pytorch_seconds(call, *form) for form in forms)


def fastest_rounds(calls: list[Call], rounds: int) -> tuple[list[float], list[float]]:
    """The sides take turns every few ops. So short a reading is only ever disturbed upwards."""
    ours, theirs = [math.inf] * len(calls), [math.inf] * len(calls)
    for _, first in itertools.product(range(rounds), range(0, len(calls), 10)):
        some = slice(first, first + 10)
        ours[some] = map(min, ours[some], our_seconds(calls[some]))
        theirs[some] = map(min, theirs[some], map(their_seconds, calls[some]))
    return ours, theirs


def main() -> None:
    if os.environ.get("LD_PRELOAD") != measure.TCMALLOC:
        os.execve(sys.executable, sys.orig_argv, os.environ | {"LD_PRELOAD": measure.TCMALLOC})
    args = measure.arguments(__doc__, rounds=3)
    words = [word for word in args.only if word != "all"]
    untimed = {"mel_filterbank", "sgd", "adam", "adamw"}  # A constant, and what steps.py times.
    known = set(measure.run(measure.BIN / "op_time")[0].split())
    if missing := known - untimed - {call.op for call in IN_THE_MODELS + OTHERS}:
        sys.exit(f"error: sweep_cases.py lacks {', '.join(sorted(missing))}")
    for title, group in ("In the models", IN_THE_MODELS), ("Other ops", OTHERS):
        calls = [call for call in group if not words or call.op in words]
        if not calls:
            continue
        ours, theirs = fastest_rounds(calls, args.rounds)
        rows = sorted(
            (b / a, str(call), a, b) for call, a, b in zip(calls, ours, theirs, strict=True)
        )
        measure.print_header(title, "Time", "PyTorch", "Speed")
        for speed, name, a, b in rows:
            if speed < 1 or args.only:
                measure.print_row(name, f"{a * 1e3:.3f} ms", f"{b * 1e3:.3f} ms", f"{speed:.2f}x")
        speeds = [row[0] for row in rows]
        print(
            f"\nOf {len(rows)}, the slowest is {rows[0][1]} at {speeds[0]:.2f}x. "
            f"The median is {statistics.median(speeds):.2f}x.\n"
        )


if __name__ == "__main__":
    main()
