"""The twin of gan.cpp."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Critic(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.utils.spectral_norm(nn.Conv2d(3, 8, 4, 2, 1))
        self.conv2 = nn.Conv2d(8, 8, 3, padding=1)
        self.norm = nn.GroupNorm(2, 8)
        self.attention = nn.MultiheadAttention(8, 2, batch_first=True)
        self.last_norm = nn.LayerNorm(8)
        self.head = nn.Linear(8, 1)

    def forward(self, x: Tensor) -> Tensor:
        h = F.leaky_relu(self.conv1(x), 0.2)
        h = F.avg_pool2d(h + F.silu(self.norm(self.conv2(h))), 2).flatten(2).transpose(1, 2)
        return self.head(F.gelu(self.last_norm(h + self.attention(h, h, h)[0])).sum(1))


def build() -> tuple[nn.Module, dict[str, Tensor]]:
    generator = nn.Sequential(
        nn.ConvTranspose2d(4, 8, 4), nn.ReLU(), nn.ConvTranspose2d(8, 3, 4, 4), nn.Tanh()
    )
    return nn.ModuleDict({"generator": generator, "critic": Critic()}), {
        "real": torch.rand(3, 3, 16, 16) * 2 - 1,
        "z": torch.randn(3, 4, 1, 1),
        "eps": torch.rand(3, 1, 1, 1),
    }


def loss(gan: nn.Module, inputs: dict[str, Tensor]) -> Tensor:
    real = inputs["real"].requires_grad_()
    fake = gan.generator(inputs["z"])
    mixed = inputs["eps"] * real + (1 - inputs["eps"]) * fake
    (slope,) = torch.autograd.grad(gan.critic(mixed).sum(), mixed, create_graph=True)
    penalty = (slope.flatten(1).norm(dim=1) - 1).square().mean()

    real_score = gan.critic(real)
    (slope,) = torch.autograd.grad(real_score.sum(), real, create_graph=True)
    r1 = slope.square().sum((1, 2, 3)).mean()
    return gan.critic(fake).mean() - real_score.mean() + 10 * penalty + 5 * r1
