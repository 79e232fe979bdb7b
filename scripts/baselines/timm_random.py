"""For each line of standard input, save that architecture with random weights as timm does, and print its logits."""

import json
import sys
from pathlib import Path

import timm
import torch
from timm.models._hub import save_for_hf

sys.path.append(str(Path(__file__).parents[1]))
from random_weights import pictures, random_tensor

for name, folder, side, true_statistics in map(json.loads, sys.stdin):
    with torch.device("meta"):
        model = timm.create_model(
            name, num_classes=7, **({"img_size": side} if "vit" in name or "deit" in name else {})
        )
    shapes = {key: tuple(each.shape) for key, each in model.state_dict().items()}
    model.load_state_dict(
        {key: torch.as_tensor(random_tensor(key, shape)) for key, shape in shapes.items()}, assign=True
    )
    mean, deviation = (torch.tensor(model.pretrained_cfg[key]) for key in ("mean", "std"))
    x = ((torch.from_numpy(pictures((side, side, 3))) / 255 - mean) / deviation).permute(0, 3, 1, 2)

    def near_the_true_statistics(norm, inputs):
        """Otherwise the signal would die out in a deep network, and any mistake with it."""
        power = inputs[0].square().mean()
        norm.running_mean.mul_(power.sqrt())
        norm.running_var.mul_(power)

    norms = [each for each in model.modules() if isinstance(each, torch.nn.BatchNorm2d) and true_statistics]
    for norm in norms:
        norm.register_forward_pre_hook(near_the_true_statistics)
    with torch.no_grad():
        logits = model.eval()(x)
    save_for_hf(model, folder, safe_serialization=True, data_config={"input_size": (3, side, side)})
    print(json.dumps(logits.tolist()), flush=True)
