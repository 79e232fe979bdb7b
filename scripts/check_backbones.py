"""Compare each ImageNet backbone with timm's, and keep a few of timm's values for the tests.

python scripts/check_backbones.py PEERS/bin/python
"""

import json
import subprocess
import sys

import numpy as np
from pages import ROOT

import zoo
from zoo.backend import keras

theirs = json.loads(subprocess.check_output([sys.argv[1], ROOT / "scripts/baselines/timm_outputs.py"]))
image = (np.arange(224 * 224 * 3).reshape(1, 224, 224, 3) ** 2 // 997 % 256).astype("float32")
differences = {}
for name, expected in theirs.items():
    model = zoo.build(name, (224, 224, 3), 1000)
    differences[name] = np.abs(keras.Model(model.input, model.get_layer("logits").output)(image)[0] - expected).max()
    print(f"{name}: the largest difference in 1,000 logits is {differences[name]:.1e}")
kept = {name: np.round(values[::100], 5).tolist() for name, values in theirs.items()}
(ROOT / "tests/timm_outputs.json").write_text(json.dumps(kept) + "\n")
sys.exit(int(max(differences.values()) > 1e-3))
