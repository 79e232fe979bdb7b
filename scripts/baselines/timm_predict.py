"""timm's top class for each picture, and the milliseconds that one picture takes: NAME PICTURE..."""

import json
import statistics
import sys
import time

import timm
import torch
from PIL import Image

model = timm.create_model(sys.argv[1], pretrained=True).eval()
transform = timm.data.create_transform(**timm.data.resolve_data_config(model=model))
classes, seconds = [], []
with torch.inference_mode():
    for path in sys.argv[2:]:
        x = transform(Image.open(path).convert("RGB"))[None]
        began = time.perf_counter()
        classes.append(int(model(x).argmax()))
        seconds.append(time.perf_counter() - began)
print(json.dumps({"classes": classes, "milliseconds": 1000 * statistics.median(seconds)}))
