"""The calls that sweep.py times: each op of tests/conformance/ops.py, at the models' shapes."""

from dataclasses import dataclass
from typing import Any


@dataclass
class Input:
    shape: tuple[int, ...]
    # "normal", "positive", "constant", "image" or "filters" (in the memory order that they have in
    # a model), "bytes", or the limit of random indices.
    kind: str | int = "normal"


@dataclass
class Call:
    op: str
    values: dict[str, Any]

    def inputs(self) -> dict[str, Input]:
        return {name: x for name, x in self.values.items() if isinstance(x, Input)}

    def arguments(self) -> dict[str, Any]:
        return {name: x for name, x in self.values.items() if not isinstance(x, Input)}

    def __str__(self) -> str:
        shapes = ["x".join(map(str, x.shape)) for x in self.inputs().values() if len(x.shape) > 1]
        return f"{self.op} {', '.join(list(dict.fromkeys(shapes))[:2])}".strip()


def call(op: str, **values: Any) -> Call:
    return Call(op, values)


def normal(*shape: int) -> Input:
    return Input(shape)


def constant(*shape: int) -> Input:
    return Input(shape, "constant")


def image(*shape: int) -> Input:
    return Input(shape, "image")


def conv(x: tuple[int, ...], out: int, kernel: int, stride: int = 1, **options: int) -> Call:
    dilation, groups = options.get("dilation", 1), options.get("groups", 1)
    weight = Input((out, x[1] // groups, *[kernel] * (len(x) - 2)), "filters")
    geometry = {"stride": stride, "padding": (kernel - 1) // 2 * dilation, "dilation": dilation}
    values = {"x": image(*x), "weight": weight, "bias": normal(out), "groups": groups}
    return Call(f"conv{len(x) - 2}d", values | geometry)


def conv_transpose(x: tuple[int, ...], out: int, stride: int) -> Call:
    weight = Input((x[1], out, *[2 * stride] * (len(x) - 2)), "filters")
    geometry = {"stride": stride, "padding": stride // 2, "output_padding": 0, "dilation": 1}
    values = {"x": image(*x), "weight": weight, "bias": normal(out), "groups": 1}
    return Call(f"conv_transpose{len(x) - 2}d", values | geometry)


def linear(rows: int, inputs: int, outputs: int) -> Call:
    return call(
        "linear", x=normal(rows, inputs), weight=normal(outputs, inputs), bias=normal(outputs)
    )


def resblock(n: int, c: int, out: int, side: int) -> Call:
    values = {"x": image(n, c, side, side), "weight1": Input((out, c, 3, 3), "filters")}
    values |= {"weight2": Input((out, out, 3, 3), "filters"), "shift": normal(n, out)}
    values |= {"gamma1": normal(c), "beta1": normal(c)}
    values |= {name: normal(out) for name in ("gamma2", "beta2", "bias1", "bias2")}
    if c != out:
        values["skip_weight"] = Input((out, c, 1, 1), "filters")
    return call("resblock", groups=8, **values)


def attention(*shape: int) -> Call:
    heads = normal(*shape)
    return call("scaled_dot_product_attention", query=heads, key=heads, value=heads)


def recurrent(op: str, batch: int, steps: int, inputs: int, units: int) -> Call:
    width = (4 if op == "lstm" else 3) * units
    states = {name: normal(batch, units) for name in ("hc" if op == "lstm" else "h")}
    weights = {"weight_ih": normal(width, inputs), "weight_hh": normal(width, units)}
    biases = {"bias_ih": normal(width), "bias_hh": normal(width)}
    return call(op, x=normal(batch, steps, inputs), reverse=False, **states, **weights, **biases)


TOKENS, PER_SAMPLE, WIDTH = normal(32, 64, 192), normal(32, 1, 192), normal(192)
SPECTRA, POSITIVE = normal(32, 64, 257), Input((32, 64, 257), "positive")
PLANES, CHANNELS, PICTURES = image(16, 64, 32, 32), normal(64), constant(64, 3, 32, 32)
SCORES, PLACES = normal(32, 32, 256), Input((32, 32, 256), 256)
MASK, WAVES = Input((32, 64, 257), "bytes"), normal(32, 8192)
FRAMING = {"n_fft": 512, "hop": 128, "win_length": 512}
WINDOW = {"kernel": 2, "stride": 2, "padding": 0}
UNARY = "neg abs exp square sin cos tanh sigmoid silu relu leaky_relu floor"
RARE_UNARY = "expm1 erf sign ceil round elu softplus"

IN_THE_MODELS = [
    *(call(op, x=SPECTRA) for op in UNARY.split()),
    *(call(op, x=POSITIVE) for op in ("log", "sqrt")),
    call("gelu", x=normal(32, 32, 384)),
    call("gelu", x=normal(32, 64, 768), approximate="tanh"),
    call("clamp", x=SPECTRA, min=0),
    call("snake", x=image(8, 16, 4096), alpha=Input((16,), "positive")),
    *(call(op, a=SPECTRA, b=POSITIVE) for op in ("add", "sub", "mul", "div")),
    *(call(op, a=SPECTRA, b=POSITIVE) for op in ("maximum", "minimum", "atan2")),
    *(call(op, a=TOKENS, b=PER_SAMPLE) for op in ("add", "mul")),
    call("addcmul", x=TOKENS, a=TOKENS, b=PER_SAMPLE),
    call("where", condition=MASK, a=SPECTRA, b=SPECTRA),
    call("sum", x=PLANES, dims=[2, 3]),
    call("mean", x=SPECTRA, dims=[1, 2]),
    call("argmax", x=SCORES, dim=-1),
    call("normalize", x=normal(8, 64, 8), dim=-1),
    call("reshape", x=TOKENS, shape=[32, 64, 6, 32]),
    call("permute", x=TOKENS, dims=[0, 2, 1]),
    call("slice", x=SPECTRA, dim=2, start=1, stop=257),
    call("cat", a=PLANES, b=PLANES, c=PLANES, dim=1),
    call("stack", a=TOKENS, b=TOKENS, c=TOKENS, dim=2),
    call("chunk", x=normal(32, 64, 1028), chunks=4, dim=2),
    call("gather", x=normal(32, 256), index=Input((1, 256), 32), dim=0),
    call("embedding", index=Input((32, 32), 256), weight=normal(256, 40)),
    call("pad", x=WAVES, pad=[128, 0]),
    call("matmul", a=normal(192, 384), b=normal(384, 192)),
    *(linear(2048, *sides) for sides in ((192, 192), (192, 768), (768, 192))),
    *(linear(*sizes) for sizes in ((1024, 192, 2056), (32, 192, 1152), (4, 512, 64))),
    attention(32, 6, 64, 32),
    attention(16, 4, 256, 32),
    conv((16, 64, 32, 32), 64, 3),
    conv((64, 32, 28, 28), 32, 3, stride=2),
    conv((16, 192, 32, 32), 64, 1),
    conv((16, 3, 32, 32), 64, 3),
    conv((16, 64, 32, 32), 3, 3),
    conv((4, 64, 4096), 128, 3, dilation=8),
    conv((4, 40, 4096), 128, 1),
    conv((8, 16, 4096), 16, 7, dilation=3),
    conv((8, 32, 2048), 64, 8, stride=4),
    conv((32, 192, 32), 192, 7, groups=192),
    conv_transpose((8, 128, 64), 64, 8),
    resblock(64, 32, 32, 28),
    resblock(16, 256, 128, 16),
    call("group_norm", x=PLANES, weight=CHANNELS, bias=CHANNELS, groups=8),
    call("layer_norm", x=TOKENS),
    call("layer_norm", x=normal(32, 32, 192), weight=WIDTH, bias=WIDTH),
    call("rms_norm", x=normal(32, 32, 40)),
    call("weight_norm", v=Input((64, 64, 7), "filters"), g=normal(64, 1, 1)),
    *(call(op, x=SPECTRA, target=constant(32, 64, 257)) for op in ("mse_loss", "l1_loss")),
    call("upsample_nearest_2x", x=image(16, 64, 16, 16)),
    call("image_from_u8", pixels=Input((64, 32, 32, 3), "bytes"), scale=2 / 255, bias=-1),
    call("timestep_embedding", timesteps=constant(32), dim=256),
    call("ddim_step", x=PICTURES, eps=PICTURES, alpha=0.5, alpha_prev=0.6, sigma=0),
    call("euler_step", x=PICTURES, eps=PICTURES, sigma=2, sigma_prev=1),
    call(
        "dpmpp_2m_step",
        x=PICTURES,
        eps=PICTURES,
        x0_prev=PICTURES,
        sigma=1,
        c_x=1,
        c_x0=1,
        c_x0_prev=1,
    ),
    *(call(op, x=WAVES, **FRAMING) for op in ("stft", "stft_magnitude")),
    call("istft", spectrum=normal(32, 257, 65, 2), length=8192, **FRAMING),
    recurrent("lstm", 16, 1024, 1, 24),
]

OTHERS = [
    *(call(op, x=SPECTRA) for op in RARE_UNARY.split()),
    *(call(op, x=POSITIVE) for op in ("rsqrt", "log1p")),
    call("pow", x=POSITIVE, exponent=0.3),
    call("glu", x=TOKENS),
    call("lerp", a=SPECTRA, b=SPECTRA, weight=SPECTRA),
    call("masked_fill", x=SPECTRA, mask=MASK, value=0),
    *(call(op, x=TOKENS, diagonal=0) for op in ("tril", "triu")),
    *(call(op, x=SCORES, dims=[-1]) for op in ("var", "amax", "logsumexp")),
    *(call(op, x=SCORES, dim=-1) for op in ("cumsum", "softmax", "log_softmax")),
    call("expand", x=PER_SAMPLE, shape=[32, 64, 192]),
    call("flip", x=PLANES, dims=[3]),
    call("unbind", x=TOKENS, dim=1),
    call("roll", x=PLANES, shifts=[3], dims=[2]),
    *(call(op, x=SCORES, dim=-1, descending=False) for op in ("sort", "argsort")),
    call("topk", x=SCORES, k=8, dim=-1, largest=True),
    *(call(op, x=SCORES, index=PLACES, source=SCORES, dim=2) for op in ("scatter", "scatter_add")),
    *(call(op, x=PLANES, factor=2) for op in ("pixel_shuffle", "pixel_unshuffle")),
    call("einsum", a=TOKENS, b=TOKENS, equation="bic,bjc->bij"),
    conv((4, 16, 16, 16, 16), 16, 3),
    conv_transpose((64, 64, 14, 14), 32, 2),
    call(
        "batch_norm",
        **{"x": PLANES, "weight": CHANNELS, "bias": CHANNELS, "training": True},
        **{"running_mean": constant(64), "running_var": constant(64)},
    ),
    call("avg_pool1d", x=image(8, 32, 2048), **WINDOW),
    *(call(op, x=PLANES, **WINDOW) for op in ("avg_pool2d", "max_pool2d")),
    call("adaptive_avg_pool2d", x=PLANES, size=[4, 4]),
    call("huber_loss", x=SPECTRA, target=constant(32, 64, 257)),
    call("cross_entropy", logits=normal(1024, 256), target=Input((1024,), 256)),
    call("binary_cross_entropy_with_logits", logits=SPECTRA, target=constant(32, 64, 257)),
    call("resample1d", x=image(16, 64, 1000), size=2205, mode="linear"),
    call("interp2d", x=image(16, 64, 16, 16), size=[24, 24], mode="bicubic"),
    call("upsample_bilinear_2x", x=image(16, 64, 16, 16)),
    *(call(op, x=PLANES) for op in ("downsample_avg_2x", "spatial_merge_2x2")),
    call("window_partition", x=PLANES, window=8),
    call("window_reverse", x=image(256, 64, 8, 8), size=[32, 32]),
    call("image_normalize", x=image(64, 3, 32, 32), mean=[0.5] * 3, std=[0.2] * 3),
    *(recurrent(op, 32, 64, 192, 192) for op in ("lstm", "gru")),
    call("rfft", x=normal(2048, 512), n=512, dim=-1, norm="backward"),
    call("irfft", spectrum=normal(2048, 257, 2), n=512, dim=-1, norm="backward"),
]
