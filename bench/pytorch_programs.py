"""The other side of programs.py: prints the seconds of one step, in the faster memory format."""

import statistics
import sys
import time
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Step = Callable[[], object]


def sample(order: torch.memory_format, folder: str, count: str) -> Step:
    from diffusers import DPMSolverMultistepScheduler, UNet2DModel

    model = UNet2DModel.from_pretrained(folder, subfolder="unet", low_cpu_mem_usage=False)
    model = model.eval().to(memory_format=order)
    solver = DPMSolverMultistepScheduler.from_pretrained(folder, subfolder="scheduler")
    solver.set_timesteps(100)
    timesteps = iter(solver.timesteps)
    side = model.config.sample_size
    x = torch.randn(int(count), model.config.in_channels, side, side)

    @torch.inference_mode()
    def step() -> Tensor:
        t = next(timesteps)
        return solver.step(model(x, t).sample, t, x).prev_sample

    return step


def dcgan(order: torch.memory_format) -> Step:
    generator = nn.Sequential(
        *(nn.Linear(64, 64 * 49), nn.Unflatten(1, (64, 7, 7)), nn.BatchNorm2d(64), nn.ReLU()),
        *(nn.ConvTranspose2d(64, 32, 4, 2, 1), nn.BatchNorm2d(32), nn.ReLU()),
        *(nn.ConvTranspose2d(32, 1, 4, 2, 1), nn.Tanh()),
    ).to(memory_format=order)
    critic = nn.Sequential(
        *(nn.Conv2d(1, 32, 4, 2, 1), nn.LeakyReLU(0.2), nn.Conv2d(32, 64, 4, 2, 1)),
        *(nn.LeakyReLU(0.2), nn.Flatten(), nn.Linear(64 * 49, 1)),
    ).to(memory_format=order)
    optimizers = {
        net: torch.optim.Adam(net.parameters(), fused=True) for net in (generator, critic)
    }
    real = torch.randn(64, 1, 28, 28, requires_grad=True)

    def verdict(logits: Tensor, truth: float) -> Tensor:
        return F.binary_cross_entropy_with_logits(logits, torch.full((64, 1), truth))

    def improve(net: nn.Module, loss: Tensor) -> None:
        loss.backward(inputs=list(net.parameters()))
        optimizers[net].step()
        optimizers[net].zero_grad()

    def step() -> None:
        fakes = generator(torch.randn(64, 64))
        improve(generator, verdict(critic(fakes), 1.0))
        logits = critic(real)
        (slope,) = torch.autograd.grad(logits.sum(), real, create_graph=True)
        r1 = slope.square().sum((1, 2, 3)).mean()
        improve(critic, verdict(logits, 1.0) + verdict(critic(fakes.detach()), 0.0) + 0.05 * r1)

    return step


def audio_denoiser(_order: torch.memory_format) -> Step:
    def normalized(conv: nn.Module) -> nn.Module:
        return nn.Sequential(conv, nn.BatchNorm1d(conv.out_channels), nn.LeakyReLU(0.2))

    layers = nn.ModuleList(
        [
            *(normalized(nn.Conv1d(a, b, 8, 4, 2)) for a, b in ((1, 16), (16, 48), (48, 64))),
            *(normalized(nn.Conv1d(a, b, 5, padding=2)) for a, b in ((112, 48), (32, 16))),
            normalized(nn.ConvTranspose1d(48, 16, 8, 4, 2)),
            nn.ConvTranspose1d(16, 1, 8, 4, 2),
        ]
    )
    down1, down2, down3, mix, refine, up2, up1 = layers
    optimizer = torch.optim.AdamW(layers.parameters(), fused=True)
    clean = torch.randn(16, 1, 1024)

    def step() -> None:
        fine = down1(clean + 0.5 * torch.randn_like(clean))
        medium = down2(fine)
        coarse = F.interpolate(down3(medium), medium.size(2), mode="linear")
        h = up2(mix(torch.cat([coarse, medium], 1)))
        F.mse_loss(up1(refine(torch.cat([h, fine], 1))), clean).backward()
        nn.utils.clip_grad_norm_(layers.parameters(), 1.0, foreach=True)
        optimizer.step()
        optimizer.zero_grad()

    return step


def median_seconds(step: Step) -> float:
    times: list[float] = []
    while len(times) < 7 or (sum(times) < 1 and len(times) < 100):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return statistics.median(times[2:])


if __name__ == "__main__":
    programs: dict[str, Callable[..., Step]] = {
        program.__name__: program for program in (sample, dcgan, audio_denoiser)
    }
    orders = (torch.contiguous_format, torch.channels_last)
    print(min(median_seconds(programs[sys.argv[1]](order, *sys.argv[2:])) for order in orders))
