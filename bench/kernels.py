#!/usr/bin/env python3
"""Time each hot kernel, forward and backward, beside PyTorch and the machine's measured peak.

Arithmetic is counted as a direct convolution does it, so Winograd can pass the peak. Bytes are the
least that must move. Each side gets its faster memory format. Preload tcmalloc for PyTorch's sake.
"""

import json
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import measure
import torch
import torch.nn.functional as F
from torch import Tensor


@dataclass
class Op:
    function: Callable[..., Tensor]
    shapes: list[tuple[int, ...]]
    # Of the forward: its arithmetic, which the backward doubles, or else the floats in and out.
    flop: int = 0
    floats: tuple[int, int] = (0, 0)
    backward_reads_input: bool = True


def resblock(n: int, c: int, out: int, side: int) -> Op:
    def block(x: Tensor, *p: Tensor) -> Tensor:
        h = F.conv2d(F.silu(F.group_norm(x, 8, p[0], p[1])), p[2], p[3], padding=1) + p[4]
        h = F.conv2d(F.silu(F.group_norm(h, 8, p[5], p[6])), p[7], p[8], padding=1)
        return h + (x if c == out else F.conv2d(x, p[9]))

    shapes = [(n, c, side, side), (c,), (c,), (out, c, 3, 3), (out,), (n, out, 1, 1)]
    shapes += [(out,), (out,), (out, out, 3, 3), (out,)] + [(out, c, 1, 1)] * (c != out)
    return Op(block, shapes, 2 * n * side**2 * out * (9 * c + 9 * out + c * (c != out)))


def conv2d(n: int, c: int, out: int, side: int, kernel: int, stride: int, groups: int) -> Op:
    return Op(
        partial(F.conv2d, stride=stride, padding=(kernel - 1) // 2, groups=groups),
        [(n, c, side, side), (out, c // groups, kernel, kernel), (out,)],
        2 * n * (side // stride * kernel) ** 2 * out * c // groups,
    )


def conv1d(n: int, c: int, out: int, length: int, kernel: int, dilation: int) -> Op:
    function = partial(F.conv1d, padding=kernel // 2 * dilation, dilation=dilation)
    shapes = [(n, c, length), (out, c, kernel), (out,)]
    return Op(function, shapes, 2 * n * length * kernel * out * c)


def conv_transpose2d(n: int, c: int, out: int, side: int) -> Op:
    function = partial(F.conv_transpose2d, stride=2, padding=1)
    return Op(function, [(n, c, side, side), (c, out, 4, 4)], 32 * n * side**2 * out * c)


def conv_transpose1d(n: int, c: int, out: int, length: int, stride: int) -> Op:
    function = partial(F.conv_transpose1d, stride=stride, padding=stride // 2)
    return Op(function, [(n, c, length), (c, out, 2 * stride)], 4 * n * length * stride * out * c)


def linear(n: int, c: int, out: int) -> Op:
    return Op(F.linear, [(n, c), (out, c)], 2 * n * c * out)


def attention(n: int, heads: int, length: int, width: int) -> Op:
    shapes: list[tuple[int, ...]] = [(n, heads, length, width)] * 3
    return Op(F.scaled_dot_product_attention, shapes, 4 * n * heads * length**2 * width)


def resample1d(n: int, c: int, length: int, size: int) -> Op:
    function = partial(F.interpolate, size=size, mode="linear")
    return Op(function, [(n, c, length)], 0, (n * c * length, n * c * size), False)


def per_channel(function: Callable[..., Tensor], parameters: int, *shape: int) -> Op:
    size = shape[0] * shape[1] * shape[2]
    return Op(function, [shape, *[(shape[1],)] * parameters], floats=(size, size))


OPS: dict[str, Callable[..., Op]] = {
    op.__name__: op
    for op in (resblock, conv2d, conv1d, conv_transpose2d, conv_transpose1d, linear, attention)
} | {
    "resample1d": resample1d,
    "batch_norm": partial(per_channel, lambda x, *p: F.batch_norm(x, None, None, *p, True), 2),
    "group_norm": partial(per_channel, lambda x, *p: F.group_norm(x, 8, *p), 2),
    "snake": partial(
        per_channel, lambda x, a: x + (a[:, None] * x).sin().square() / (a[:, None] + 1e-9), 1
    ),
}

CASES = {
    "resblock, 32 channels, 64 of 28x28": "resblock 64 32 32 28",
    "resblock, 256 to 128, 16 of 16x16": "resblock 16 256 128 16",
    "resblock, 48 to 96, 1 of 64x64": "resblock 1 48 96 64",
    "conv2d 3x3, 64 channels, 16 of 32x32": "conv2d 16 64 64 32 3 1 1",
    "conv2d 3x3, stride 2": "conv2d 16 64 64 32 3 2 1",
    "conv2d 1x1, 192 to 64": "conv2d 16 192 64 32 1 1 1",
    "conv2d 3x3, 3 to 64": "conv2d 16 3 64 32 3 1 1",
    "conv2d 3x3, 64 to 3": "conv2d 16 64 3 32 3 1 1",
    "conv2d 3x3, depthwise": "conv2d 16 96 96 32 3 1 96",
    "conv1d 3, dilated, 64 to 128": "conv1d 4 64 128 4096 3 8",
    "conv1d 7, dilated, 32 channels": "conv1d 8 32 32 2048 7 3",
    "conv_transpose2d, 64 to 32": "conv_transpose2d 64 64 32 14",
    "conv_transpose1d, 128 to 64, stride 8": "conv_transpose1d 8 128 64 64 8",
    "linear, 4096 by 128 by 128": "linear 4096 128 128",
    "attention, 64 heads of 256 by 32": "attention 16 4 256 32",
    "resample1d, linear, 1000 to 2205": "resample1d 16 64 1000 2205",
    "batch_norm": "batch_norm 64 32 784",
    "group_norm": "group_norm 64 32 784",
    "snake": "snake 8 32 4096",
}


def pytorch_seconds(op: Op, channels_last: bool) -> dict[str, float]:
    leaves = [torch.randn(shape) for shape in op.shapes]
    if channels_last:
        leaves = [
            x.movedim(1, -1).contiguous().movedim(-1, 1) if x.dim() > 2 else x for x in leaves
        ]
    dy = torch.randn_like(op.function(*(x.requires_grad_() for x in leaves)))
    forward: list[float] = []
    backward: list[float] = []
    while len(forward) < 7 or sum(forward + backward) < 0.25:
        start = time.perf_counter()
        y = op.function(*leaves)
        middle = time.perf_counter()
        torch.autograd.grad(y, leaves, dy)
        forward.append(middle - start)
        backward.append(time.perf_counter() - middle)
    return {"forward": statistics.median(forward), "backward": statistics.median(backward)}


def op_time(*words: str) -> dict:
    return json.loads(measure.run(measure.BIN / "op_time", *words)[0])


def rate(op: Op, direction: str, seconds: float, machine: dict) -> str:
    if op.flop:
        speed = op.flop * (1 if direction == "forward" else 2) / seconds
        return f"{speed / 1e9:.0f} GFLOP/s ({speed / machine['flops']:.0%})"
    rereads = direction == "backward" and op.backward_reads_input
    speed = 4 * (sum(op.floats) + rereads * op.floats[0]) / seconds
    return f"{speed / 1e9:.0f} GB/s ({speed / machine['bytes_per_second']:.0%})"


def main() -> None:
    args = measure.arguments(__doc__, rounds=3)
    machine = op_time()
    print(
        f"Peak with {machine['instruction_set']}: {machine['flops'] / 1e9:.0f} GFLOP/s, and "
        f"{machine['bytes_per_second'] / 1e9:.0f} GB/s copying 8 MB.\n"
        f"A tiny op on the tape, forward and backward: {machine['tiny_op'] * 1e6:.2f} us.\n"
        f"Adam's steps once the moment has decayed: {machine['subnormal_slowdown']:.2f}x.\n"
    )
    beside = ("PyTorch", "Rate (of peak)")
    header = ("Kernel", "Forward ms", *beside, "Backward ms", *beside)
    for row, case in measure.start_table(header, CASES, args.only).items():
        name, *sizes = case.split()
        op = OPS[name](*map(int, sizes))
        turns = [
            (op_time(name, *sizes), pytorch_seconds(op, False), pytorch_seconds(op, True))
            for _ in range(args.rounds)
        ]
        cells = []
        for direction in ("forward", "backward"):
            ours, *theirs = (
                statistics.median(turn[direction] for turn in side)
                for side in zip(*turns, strict=True)
            )
            cells += [f"{ours * 1e3:.2f}", f"{min(theirs) * 1e3:.2f}"]
            cells.append(rate(op, direction, ours, machine))
        measure.print_row(row, *cells)


if __name__ == "__main__":
    main()
