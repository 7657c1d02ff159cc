"""Muon for matrices and filters. PyTorch's own takes only matrices, and only in bfloat16."""

import math

import torch
from torch import Tensor, nn


def hidden_weights(model: nn.Module) -> list[Tensor]:
    """As in tapegrad's recipes, the first layer counts only if it is a sound model's."""
    layers = [x for x in model.modules() if isinstance(x, nn.Linear | nn.Conv1d | nn.Conv2d)]
    first = 0 if isinstance(layers[0], nn.Conv1d) else 1
    return [x.weight for x in layers[first:-1] if min(x.weight.shape[:2]) > 1]


def orthogonalized(matrix: Tensor) -> Tensor:
    is_tall = matrix.size(0) > matrix.size(1)
    x = (matrix.T if is_tall else matrix) / matrix.norm().clamp(min=1e-7)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.T if is_tall else x


class Muon(torch.optim.Optimizer):
    def __init__(self, weights: list[Tensor], lr: float, dtype: torch.dtype) -> None:
        super().__init__(weights, {})
        self.weights, self.lr, self.dtype = weights, lr, dtype
        self.momenta = [torch.zeros_like(weight) for weight in weights]

    @torch.no_grad()
    def step(self) -> None:
        gradients = [weight.grad for weight in self.weights]
        torch._foreach_lerp_(self.momenta, gradients, 0.1)
        torch._foreach_lerp_(gradients, self.momenta, 0.9)
        torch._foreach_mul_(self.weights, 1 - 0.1 * self.lr)
        for weight, direction in zip(self.weights, gradients, strict=True):
            change = orthogonalized(direction.flatten(1).to(self.dtype))
            gain = 0.2 * math.sqrt(max(change.shape))
            weight.sub_(change.reshape(weight.shape), alpha=self.lr * gain)
