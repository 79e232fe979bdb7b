"""Compare every architecture with timm's own, on random weights that timm saves. It downloads nothing.

python scripts/check_backbones.py PEERS/bin/python [PATTERN]
python scripts/check_backbones.py PEERS/bin/python --store     writes timm's outputs for the tests
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from pages import ROOT
from random_weights import pictures

import zoo
from zoo._utils.libraries import claim_process, keras
from zoo.formats.master import Master
from zoo.formats.onnx_files.writing import answers_of, onnx_model
from zoo.models.published.catalogue import defaults

TOLERANCE = 1e-3
STORED = (
    "resnet10t", "seresnext26d_32x4d", "tf_efficientnetv2_b0", "mobilenetv2_050", "mobilenetv3_small_050",
    "mobilenetv4_conv_small_050", "convnext_atto", "deit_tiny_distilled_patch16_224", "vit_small_patch14_reg4_dinov2",
)  # fmt: skip


def side_for(name: str) -> int:
    """An odd size shows mistakes in padding. A transformer takes whole patches."""
    return 3 * int(patch[1]) if (patch := re.search(r"patch(\d+)", name)) else 48 if "vit" in name else 78


def timms_logits(timm: subprocess.Popen, name: str, folder: str, true_statistics: bool) -> np.ndarray:
    print(json.dumps([name, folder, side_for(name), true_statistics]), file=timm.stdin, flush=True)
    return np.array(json.loads(timm.stdout.readline()))


def difference(timm: subprocess.Popen, name: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        expected, model = timms_logits(timm, name, folder, true_statistics=True), zoo.load(folder)
    model, x = keras.Model(model.input, model.get_layer("logits").output), [pictures(model.input_shape[1:])]
    exported = answers_of(onnx_model(Master(model, x, {"classes": []})).SerializeToString(), x)
    gaps = [float(np.abs(found - expected).max()) for found in (model(x[0]), exported)]
    between = np.ptp(expected, axis=0).max()
    print(f"{name}: Keras {gaps[0]:.0e}, ONNX {gaps[1]:.0e}; two pictures differ by {between:.0e}", flush=True)
    keras.backend.clear_session()
    return max(gaps) if between > 10 * TOLERANCE else np.inf


claim_process()
command, wanted = [sys.argv[1], Path(__file__).parent / "baselines/timm_random.py"], "".join(sys.argv[2:3])
with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as timm:
    if wanted == "--store":
        with tempfile.TemporaryDirectory() as scratch:
            stored = {
                name: {"side": side_for(name), "logits": timms_logits(timm, name, scratch, False).round(5).tolist()}
                for name in STORED
            }
        lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(each)}" for name, each in stored.items())
        (ROOT / "tests/models/timm_outputs.json").write_text(f"{{\n{lines}\n}}\n")
        sys.exit()
    # Meta's own file of DINOv2 is not timm's to save. The tests compare it with transformers' stored outputs.
    gaps = {name: difference(timm, name) for name in defaults() if re.search(wanted, name) and name != "dinov2_small"}
wrong = [name for name, gap in gaps.items() if not gap <= TOLERANCE]
print(f"{len(gaps) - len(wrong)} of {len(gaps)} are within {TOLERANCE}. The largest gap is {max(gaps.values()):.0e}.")
sys.exit(", ".join(wrong) or 0)
