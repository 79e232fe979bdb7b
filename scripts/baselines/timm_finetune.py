"""All of ResNet-18 fine-tuned with timm at 128 pixels, each image decoded once. Prints the test accuracy."""

import sys
from pathlib import Path

import timm
import torch
from PIL import Image, ImageOps
from torchvision.transforms import v2

root, epochs, batch_size = Path(sys.argv[1]), 10, 30
classes = sorted({path.parent.name for path in (root / "train").rglob("*") if path.is_file()})


def read(split: str) -> tuple[torch.Tensor, torch.Tensor]:
    paths = sorted(path for path in (root / split).rglob("*") if path.is_file())
    images = [ImageOps.exif_transpose(Image.open(path)).convert("RGB").resize((128, 128)) for path in paths]
    x = torch.stack([v2.functional.pil_to_tensor(image) for image in images]) / 255
    normalized = v2.functional.normalize(x, timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)
    return normalized, torch.tensor([classes.index(path.parent.name) for path in paths])


torch.manual_seed(0)
x, y = read("train")
model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=len(classes))
optimizer = torch.optim.AdamW(model.parameters(), 0.003, weight_decay=0.05)
schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.003, epochs * -(-len(x) // batch_size))
vary = v2.RandomAffine(10, (0.08, 0.08), (0.9, 1.1))
for _ in range(epochs):
    for rows in torch.randperm(len(x)).split(batch_size):
        optimizer.zero_grad()
        batch = torch.stack([vary(image) for image in x[rows]])
        torch.nn.functional.cross_entropy(model(batch), y[rows], label_smoothing=0.1).backward()
        optimizer.step()
        schedule.step()
torch.save(model.eval().state_dict(), "timm.pt")
x, y = read("test")
with torch.inference_mode():
    print((torch.cat([model(batch) for batch in x.split(64)]).argmax(1) == y).float().mean().item())
