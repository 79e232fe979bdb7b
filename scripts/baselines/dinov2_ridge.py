"""Ridge regression on four stages of frozen DINOv2-small at 224 pixels. Prints the test accuracy.

python dinov2_ridge.py FOLDER bfloat16|float32
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import timm
import torch
from PIL import Image, ImageOps
from torchvision.transforms import v2

root, dtype = Path(sys.argv[1]), getattr(torch, sys.argv[2])
model = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, img_size=224).eval().to(dtype)


def picture(path: Path) -> torch.Tensor:
    image = Image.open(path)
    image.draft("RGB", (224, 224))
    return v2.functional.pil_to_tensor(ImageOps.exif_transpose(image).convert("RGB").resize((224, 224)))


@torch.inference_mode()
def read(split: str) -> tuple[torch.Tensor, list[str]]:
    """Each picture's stages side by side, and its class."""
    paths, rows = sorted(path for path in (root / split).rglob("*") if path.is_file()), []
    for batch in torch.stack(list(ThreadPoolExecutor().map(picture, paths))).split(16):
        x = v2.functional.normalize(batch / 255, timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)
        last, maps = model.forward_intermediates(x.to(dtype), [2, 5, 8], output_fmt="NLC")
        rows.append(torch.stack([*(each.float().mean(1) for each in maps), last[:, 0].float()], 1))
    return torch.cat(rows).double(), [path.parent.name for path in paths]


(x, labels), (x_test, test_labels) = read("train"), read("test")
classes = sorted(set(labels))
y = torch.nn.functional.one_hot(torch.tensor([classes.index(label) for label in labels])).double()
mean, variance = x.mean(0), x.var(0)
scale = (variance + 0.3 * variance.mean(1, keepdim=True)).rsqrt()
x, x_test = (torch.nn.functional.normalize((each - mean) * scale, dim=2) for each in (x, x_test))

fits = []
for first in range(4):
    used = x[:, first:].flatten(1)
    for penalty in (0.03, 0.1, 0.3, 1, 3):
        inverse = torch.linalg.inv(used @ used.T + penalty * (4 - first) * torch.eye(len(x)))
        dual = inverse @ (y - y.mean(0))
        left_out_error = (dual / inverse.diag()[:, None]).square().mean().item()
        fits.append((left_out_error, first, used.T @ dual))
_, first, kernel = min(fits, key=lambda fit: fit[0])
torch.save({"backbone": model.state_dict(), "mean": mean, "scale": scale, "kernel": kernel}, "dinov2.pt")
said = (x_test[:, first:].flatten(1) @ kernel + y.mean(0)).argmax(1)
print(sum(classes[each] == label for each, label in zip(said, test_labels, strict=True)) / len(said))
