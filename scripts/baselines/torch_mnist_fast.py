"""`mnist_fast`'s own network and recipe in tuned PyTorch. It saves the weights, and prints the test accuracy."""

import math
import sys

import torch
from mnist_files import read
from torch import nn

STEPS, BATCH_SIZE, WARMUP = 520, 125, 78
device = "cuda" if torch.cuda.is_available() else "cpu"
autocast = torch.autocast(device, torch.bfloat16, enabled="float32" not in sys.argv)


def tensors(prefix: str) -> tuple[torch.Tensor, torch.Tensor]:
    pixels, labels = (torch.from_numpy(each).to(device) for each in read(prefix))
    return pixels.permute(0, 3, 1, 2), labels


def block(channels: int, filters: int) -> list[nn.Module]:
    return [nn.Conv2d(channels, filters, 5, bias=False), nn.MaxPool2d(2), nn.BatchNorm2d(filters, 1e-3, 0.2), nn.ReLU()]


def share(step: int) -> float:
    return min((step + 1) / WARMUP, (1 + math.cos(math.pi * max(step - WARMUP, 0) / (STEPS - WARMUP))) / 2)


def accuracy(x: torch.Tensor, y: torch.Tensor) -> float:
    with torch.inference_mode(), autocast:
        return (torch.cat([model(some).argmax(1) for some in x.split(500)]) == y).float().mean().item()


(x, y), test = tensors("train"), tensors("t10k")
top = nn.Flatten(), nn.Linear(512, 256, bias=False), nn.BatchNorm1d(256, 1e-3, 0.2), nn.ReLU(), nn.Linear(256, 10)
model = nn.Sequential(*block(1, 16), *block(16, 32), *top).to(device, memory_format=torch.channels_last)
optimizer = torch.optim.AdamW(model.parameters(), 0.01, (0.85, 0.98), weight_decay=0.05, fused=True)
schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, share)
order = torch.cat([2000 + torch.randperm(len(x) - 2000, device=device) for _ in range(2)])
for rows in order.split(BATCH_SIZE)[:STEPS]:
    optimizer.zero_grad()
    with autocast:
        loss = nn.functional.cross_entropy(model(x[rows]), y[rows], label_smoothing=0.05)
    loss.backward()
    optimizer.step()
    schedule.step()
torch.save(model.eval().state_dict(), "mnist_fast.pt")
print(accuracy(x[:2000], y[:2000]))
print(accuracy(*test))
