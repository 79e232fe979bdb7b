"""timm's logits for a generated image, for each ImageNet backbone, as JSON."""

import json

import timm
import torch

NAMES = {
    "resnet18": "resnet18.a1_in1k",
    "resnet50": "resnet50.a1_in1k",
    "mobilenetv3_small": "mobilenetv3_small_100.lamb_in1k",
    "efficientnet_b0": "efficientnet_b0.ra_in1k",
}
image = torch.arange(224 * 224 * 3).reshape(1, 224, 224, 3) ** 2 // 997 % 256 / 255
x = ((image - torch.tensor(timm.data.IMAGENET_DEFAULT_MEAN)) / torch.tensor(timm.data.IMAGENET_DEFAULT_STD)).permute(
    0, 3, 1, 2
)
with torch.inference_mode():
    print(
        json.dumps(
            {name: timm.create_model(theirs, pretrained=True).eval()(x)[0].tolist() for name, theirs in NAMES.items()}
        )
    )
