"""Training images a second in tuned PyTorch: channels last, fused AdamW, and bfloat16 autocast unless told otherwise.

    python torch_backbones.py BATCH_SIZE bfloat16|float32 eager|compiled NAME...

For each of timm's networks it prints the seconds to the end of the first step, and those of the quickest later step.
"""

import json
import sys
import time

import timm
import torch

batch_size, precision, way, *names = sys.argv[1:]
device = "cuda" if torch.cuda.is_available() else "cpu"
torch.backends.cudnn.benchmark = True
x = torch.rand(int(batch_size), 3, 224, 224).to(device, memory_format=torch.channels_last)
y = torch.randint(10, (int(batch_size),), device=device)


def seconds(name: str) -> tuple[float, float]:
    model = timm.create_model(name.partition(".")[0], num_classes=10).to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
    run, steps = torch.compile(model) if way == "compiled" else model, []
    for _ in range(20 if device == "cuda" else 5):
        began = time.perf_counter()
        optimizer.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=precision == "bfloat16"):
            loss = torch.nn.functional.cross_entropy(run(x), y)
        loss.backward()
        optimizer.step()
        loss.item()  # A GPU is waited for.
        steps.append(time.perf_counter() - began)
    return steps[0], min(steps[1:])


print(json.dumps({name: seconds(name) for name in names}))
