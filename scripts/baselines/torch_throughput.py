"""Images a second in an eager PyTorch loop over tensors in memory, in its quickest epoch."""

import itertools
import json
import time

import torch
from mnist_files import read
from torch import nn

pixels, labels = read("train")
x, y = torch.tensor(pixels[:19200]).permute(0, 3, 1, 2), torch.tensor(labels[:19200])


def dense(*widths: int) -> list[nn.Module]:
    stack = [each for sizes in itertools.pairwise(widths) for each in (nn.Linear(*sizes), nn.ReLU())]
    return [nn.Flatten(), *stack[:-1]]


def pooled(channels: int, filters: int, kernel: int, pool: int, padding: int = 0) -> list[nn.Module]:
    return [nn.Conv2d(channels, filters, kernel, padding=padding), nn.ReLU(), nn.MaxPool2d(pool)]


def rate(stack: list[nn.Module], batch_size: int) -> float:
    model, seconds = nn.Sequential(*stack), []
    weights = model.parameters()
    optimizer = torch.optim.Adam(weights) if batch_size == 128 else torch.optim.SGD(weights, 0.01, 0.9, nesterov=True)
    for _ in range(6):
        began = time.perf_counter()
        for rows in torch.randperm(len(x)).split(batch_size):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
            optimizer.step()
        seconds.append(time.perf_counter() - began)
    return len(x) / min(seconds)


rates = {
    "mlp": rate(dense(784, 64, 10), 32),
    "deep_mlp": rate(dense(784, 300, 300, 300, 100, 50, 10), 200),
    "small_cnn": rate([*pooled(1, 4, 5, 3, 2), *dense(324, 10)], 32),
    "convnet": rate([*pooled(1, 32, 3, 2), *pooled(32, 64, 3, 2), nn.Dropout(0.5), *dense(1600, 10)], 128),
}
print(json.dumps(rates))
