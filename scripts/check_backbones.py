"""Compare each backbone with its publisher's, and keep a few of their values for the tests.

python scripts/check_backbones.py PEERS/bin/python
"""

import json
import subprocess
import sys

import numpy as np
from pages import ROOT

import zoo
from zoo._utils.libraries import keras

theirs = json.loads(subprocess.check_output([sys.argv[1], ROOT / "scripts/baselines/backbone_outputs.py"]))
differences = {}
for name, expected in theirs.items():
    shape, layer = ((112, 154, 3), "features") if name == "dinov2_small" else ((224, 224, 3), "logits")
    image = (np.arange(np.prod(shape)).reshape(1, *shape) ** 2 // 997 % 256).astype("float32")
    model = zoo.build(name, shape, 1000)
    differences[name] = np.abs(keras.Model(model.input, model.get_layer(layer).output)(image)[0] - expected).max()
    print(f"{name}: the largest difference in its {layer} is {differences[name]:.1e}")
kept = {name: np.round(values[::100], 5).tolist() for name, values in theirs.items()}
(ROOT / "tests/backbone_outputs.json").write_text(json.dumps(kept) + "\n")
sys.exit(int(max(differences.values()) > 1e-3))
