"""For a generated image, timm's logits for each ImageNet backbone and transformers' features for DINOv2, as JSON."""

import json

import timm
import torch
import transformers

NAMES = {
    "resnet18": "resnet18.a1_in1k",
    "resnet50": "resnet50.a1_in1k",
    "mobilenetv3_small": "mobilenetv3_small_100.lamb_in1k",
    "efficientnet_b0": "efficientnet_b0.ra_in1k",
}


def picture(height: int, width: int) -> torch.Tensor:
    image = torch.arange(height * width * 3).reshape(1, height, width, 3) ** 2 // 997 % 256 / 255
    mean, spread = map(torch.tensor, (timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD))
    return ((image - mean) / spread).permute(0, 3, 1, 2)


with torch.inference_mode():
    found = {name: timm.create_model(key, pretrained=True).eval()(picture(224, 224)) for name, key in NAMES.items()}
    dinov2 = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    found["dinov2_small"] = dinov2(picture(112, 154)).pooler_output
print(json.dumps({name: values[0].tolist() for name, values in found.items()}))
