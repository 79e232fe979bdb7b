"""What timm knows of the architectures that match the given patterns, as JSON."""

import json
import re
import sys

import timm
import torch
from timm.data import ImageNetInfo

MOST_PARAMETERS = 400e6  # An ONNX file holds 2 GB.
EDITIONS = ("imagenet-1k", "imagenet-12k", "imagenet-21k-miil", "imagenet-21k-goog", "imagenet-22k")

classes = {}
for info in map(ImageNetInfo, EDITIONS):
    classes[info.num_classes()] = [(name, info.label_name_to_description(name)) for name in info.label_names()]
shapes, checkpoints = {}, []
for name in filter(re.compile("|".join(sys.argv[1:])).fullmatch, timm.list_models()):
    default = timm.get_pretrained_cfg(name)
    configs = [default, *map(timm.get_pretrained_cfg, timm.list_pretrained(f"{name}.*"))]
    # Other numbers of outputs are CLIP's projections, which are no classes.
    usable = {
        each.tag: each
        for each in configs
        if each and each.hf_hub_id == f"timm/{name}.{each.tag}" and each.num_classes in (0, *classes)
    }
    with torch.device("meta"):
        model = timm.create_model(name, num_classes=0)
    if usable and (count := sum(each.numel() for each in model.parameters())) < MOST_PARAMETERS:
        shapes[name] = {key: list(each.shape) for key, each in model.state_dict().items() if "num_batches" not in key}
        width = (model.head_hidden_size + 1) * (1 + ("distilled" in name))
        checkpoints += [each.to_dict() | {"parameters": count + width * each.num_classes} for each in usable.values()]
print(json.dumps({"shapes": shapes, "checkpoints": checkpoints, "classes": classes}))
