#!/usr/bin/env python3
"""Time every op, forward and backward, beside PyTorch, and list those that are behind it.

PyTorch gets its faster memory format for each. Preload tcmalloc for its sake. `all` among the words
lists the ops that are ahead too.
"""

import importlib
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import measure
import torch
from safetensors.torch import save_file
from sweep_cases import IN_THE_MODELS, OTHERS, Call, Input
from torch import Tensor

sys.path.append(str(measure.ROOT / "tests/conformance"))
PYTORCH = importlib.import_module("ops")


def draw(x: Input) -> Tensor:
    if isinstance(x.kind, int):
        return torch.randint(x.kind, x.shape)
    if x.kind == "bytes":
        return torch.randint(2, x.shape, dtype=torch.uint8)
    values = torch.rand(x.shape) + 0.5 if x.kind == "positive" else 0.3 * torch.randn(x.shape)
    return values.requires_grad_(x.kind != "constant")


def pytorch_seconds(call: Call, channels_last: bool) -> float:
    inputs = {name: draw(x) for name, x in call.inputs().items()}
    for name, x in call.inputs().items():
        if channels_last and x.kind in ("image", "filters"):
            moved = inputs[name].detach().movedim(1, -1).contiguous().movedim(-1, 1)
            inputs[name] = moved.requires_grad_()
    op, values = getattr(PYTORCH, call.op), inputs | call.arguments()

    def results() -> list[Tensor]:
        y = op(**values)
        return [x for x in (y if isinstance(y, tuple) else [y]) if x.requires_grad]

    dys = [torch.randn_like(y) for y in results()]
    times: list[float] = []
    while len(times) < 5 or sum(times) < 0.03:
        start = time.perf_counter()
        if ys := results():
            torch.autograd.backward(ys, dys)
        for leaf in inputs.values():
            leaf.grad = None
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
    return min(pytorch_seconds(call, last) for last in {False, has_images})


def main() -> None:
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
        turns = [(our_seconds(calls), [*map(their_seconds, calls)]) for _ in range(args.rounds)]
        ours, theirs = (
            [*map(statistics.median, zip(*side, strict=True))] for side in zip(*turns, strict=True)
        )
        rows = sorted((b / a, str(call), a, b) for call, a, b in zip(calls, ours, theirs, strict=True))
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
