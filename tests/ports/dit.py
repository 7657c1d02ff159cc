"""The PyTorch twin of dit.cpp."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

CHANNELS, PATCH, WIDTH, HEADS, CONTEXT_WIDTH = 3, 2, 16, 2, 12


def angles(positions: Tensor, count: int, base: float) -> Tensor:
    return positions[..., None] * base ** (-torch.arange(count) / count)


def rotary(x: Tensor, positions: Tensor) -> Tensor:
    """Neighbours are one complex number. The row turns half of those, and the column the rest."""
    turns = angles(positions, x.shape[-1] // 4, 100).flatten(1)
    pairs = torch.view_as_complex(x.unflatten(-1, (-1, 2)).contiguous())
    return torch.view_as_real(pairs * torch.exp(1j * turns)).flatten(-2)


def modulate(x: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    return F.layer_norm(x, (WIDTH,), eps=1e-6) * (1 + scale) + shift


class Ada(nn.Module):
    def __init__(self, pieces: int) -> None:
        super().__init__()
        self.linear = nn.Linear(WIDTH, pieces * WIDTH)

    def forward(self, condition: Tensor) -> tuple[Tensor, ...]:
        return self.linear(F.silu(condition))[:, None].split(WIDTH, 2)


class Attention(nn.MultiheadAttention):
    def __init__(self) -> None:
        super().__init__(WIDTH, HEADS)
        self.q_norm = nn.RMSNorm(WIDTH // HEADS, eps=1e-6)
        self.k_norm = nn.RMSNorm(WIDTH // HEADS, eps=1e-6)

    def forward(self, x: Tensor, positions: Tensor) -> Tensor:
        projected = F.linear(x, self.in_proj_weight, self.in_proj_bias)
        q, k, v = projected.unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        q, k = rotary(self.q_norm(q), positions), rotary(self.k_norm(k), positions)
        return self.out_proj(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.ada = Ada(9)
        self.attention = Attention()
        self.cross = nn.MultiheadAttention(
            WIDTH, HEADS, kdim=CONTEXT_WIDTH, vdim=CONTEXT_WIDTH, batch_first=True
        )
        self.mlp = nn.Sequential(
            nn.Linear(WIDTH, 4 * WIDTH), nn.GELU("tanh"), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(
        self, x: Tensor, condition: Tensor, positions: Tensor, context: Tensor, padding: Tensor
    ) -> Tensor:
        m = self.ada(condition)
        x = x + m[2] * self.attention(modulate(x, *m[0:2]), positions)
        x = x + m[5] * self.cross(modulate(x, *m[3:5]), context, context, padding, False)[0]
        return x + m[8] * self.mlp(modulate(x, *m[6:8]))


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.patchify = nn.Conv2d(CHANNELS, WIDTH, PATCH, stride=PATCH)
        self.time = nn.Sequential(nn.Linear(16, WIDTH), nn.SiLU(), nn.Linear(WIDTH, WIDTH))
        self.classes = nn.Embedding(5, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(2))
        self.norm = Ada(2)
        self.head = nn.Linear(WIDTH, CHANNELS * PATCH * PATCH)

    def forward(
        self, images: Tensor, t: Tensor, labels: Tensor, context: Tensor, lengths: Tensor
    ) -> Tensor:
        rows, columns = images.shape[2] // PATCH, images.shape[3] // PATCH
        positions = torch.cartesian_prod(torch.arange(rows), torch.arange(columns))
        padding = torch.arange(context.shape[1]) >= lengths[:, None]
        phases = angles(t, 8, 10000)
        condition = self.time(torch.cat([phases.cos(), phases.sin()], 1)) + self.classes(labels)
        x = self.patchify(images).flatten(2).transpose(1, 2)
        for block in self.blocks:
            x = block(x, condition, positions, context, padding)
        x = self.head(modulate(x, *self.norm(condition)))
        return F.pixel_shuffle(x.transpose(1, 2).unflatten(2, (rows, columns)), PATCH)


def build() -> tuple[nn.Module, dict[str, Tensor]]:
    torch.manual_seed(0)
    model = Model()
    with torch.no_grad():
        # Norms and attention's biases start at 1 and 0, which would hide a missing one.
        for parameter in model.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
    return model, {
        "images": torch.randn(3, CHANNELS, 6, 8),
        "noise": torch.randn(3, CHANNELS, 6, 8),
        "t": torch.tensor([3.0, 417.0, 999.0]),
        "labels": torch.tensor([4, 0, 4]),
        "context": torch.randn(3, 5, CONTEXT_WIDTH),
        # The last sample has no context at all, as in training for guidance.
        "lengths": torch.tensor([5, 2, 0]),
    }


def loss(model: nn.Module, inputs: dict[str, Tensor]) -> Tensor:
    given = (inputs[name] for name in ("images", "t", "labels", "context", "lengths"))
    return F.mse_loss(model(*given), inputs["noise"])
