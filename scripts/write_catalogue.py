"""Write the tables in zoo/models/published: each checkpoint, each architecture's shapes, and ImageNet's class names.

python scripts/write_catalogue.py PEERS/bin/python
"""

import csv
import json
import lzma
import subprocess
import sys
from collections import Counter

from pages import ROOT

from zoo.config.registry import builders
from zoo.models.backbones import families

HOME = ROOT / "zoo/models/published"
REVISIONS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "timm/convnext_tiny.fb_in22k_ft_in1k": "bc48a87f119bae1b06418f5340bfa97ef75d4609",
    "timm/convnext_tiny.in12k_ft_in1k": "aa096f03029c7f0ec052013f64c819b34f8ad790",
    "timm/efficientnet_b0.ra_in1k": "1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a",
    "timm/mobilenetv3_large_100.ra_in1k": "96f46a1c52932f27492dff66c72378eb99b443a7",
    "timm/mobilenetv3_small_100.lamb_in1k": "76b303ec28c466e9df37f4745dfb7aef20ab87ae",
    "timm/mobilenetv4_conv_small.e2400_r224_in1k": "331fb803779522b685cf942e15f914fb6741c1eb",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
    "timm/vit_small_patch16_224.augreg_in21k_ft_in1k": "7e2c55630205e1266030f18370f4c6ed1a514b52",
}


def row_of(config: dict) -> dict:
    channels, *sides = config["input_size"]
    lists = {"shape": [*sides, channels], "mean": config["mean"], "deviation": config["std"]}
    return {
        "name": config["hf_hub_id"],
        "architecture": config["architecture"],
        **{key: " ".join(map(str, values)) for key, values in lists.items()},
        "crop": config["crop_pct"],
        "squash": json.dumps(config["crop_mode"] == "squash"),
        "interpolation": config["interpolation"],
        "outputs": config["num_classes"],
        "parameters": config["parameters"],
        "licence": config.get("license") or "",
        "revision": REVISIONS.get(config["hf_hub_id"], ""),
    }


def distinct(classes: list[list[str]]) -> list[str]:
    """A crane is a bird and a machine, so names that repeat get their WordNet ids."""
    counts = Counter(name for _, name in classes)
    return [f"{name} ({synset})" if counts[name] > 1 else name for synset, name in classes]


builders()
known = json.loads(
    subprocess.check_output([sys.argv[1], ROOT / "scripts/baselines/timm_registry.py", *families.VARIANTS])
)
rows, shapes = list(map(row_of, known["checkpoints"])), known["shapes"]

# Meta's own repository has the weights of timm's, under other names.
twin = next(row for row in rows if row["architecture"] == "vit_small_patch14_dinov2")
meta = "facebook/dinov2-small"
rows.append(
    twin
    | {"name": meta, "architecture": "dinov2_small", "shape": "224 224 3", "crop": 0.875, "revision": REVISIONS[meta]}
)
shapes["dinov2_small"] = shapes[twin["architecture"]]
with (HOME / "checkpoints.csv").open("w") as file:
    writer = csv.DictWriter(file, rows[0], lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
for name, content in (
    ("shapes", shapes),
    ("imagenet", {count: distinct(each) for count, each in known["classes"].items()}),
):
    (HOME / f"{name}.json.xz").write_bytes(lzma.compress(json.dumps(content, separators=",:").encode()))
print(f"{len(shapes)} architectures, {len(rows)} checkpoints")
