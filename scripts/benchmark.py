"""Measure the zoo beside its peers, and write the tables of docs/benchmarks.md.

    ZOO_DATA=data python scripts/benchmark.py --peers PEERS/bin/python [PART...]

PEERS is another environment, with torch, timm, fastai, catboost, lightgbm, pandas, keras, tensorflow, jax and
keras-tuner. Run nothing else meanwhile. With `--work DIR`, finished processes are remembered, so a second call goes on
where the first stopped. What it prints also has the target of each figure.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks import (
    any_model,
    durability,
    gpu,
    interfaces,
    own_data,
    pairs,
    photo_suite,
    prediction,
    published,
    search,
    serving,
    table_suite,
    training,
    transfer,
    workers,
)
from benchmarks.bench import PRECISION, Bench
from pages import markdown_table, replace_section

PARTS = {
    "start": training.start,
    "fast": training.fast,
    "throughput": training.throughput,
    "any_model": any_model.beside_stock_fit,
    "pytorch": any_model.beside_pytorch,
    "compiled": any_model.beside_compiled_pytorch,
    "other_machines": any_model.on_other_machines,
    "workers": workers.scaling,
    "gpu": gpu.check,
    "augmentation": training.augmentation,
    "best": training.best,
    "prediction": prediction.speed,
    "photos": prediction.fidelity,
    "serving": serving.server,
    "gallery": serving.gallery,
    "published": published.beside_timm,
    "tables": own_data.tables,
    "table_suite": table_suite.beside_boosting,
    "table_trust": table_suite.trust,
    "table_shapes": table_suite.shapes,
    "images": own_data.images,
    "large": own_data.large,
    "finetune": photo_suite.beside_pytorch,
    "finetune_small": photo_suite.small,
    "finetune_tasks": photo_suite.other_tasks,
    "finetune_derived": photo_suite.derived,
    "finetune_many": photo_suite.many,
    "photo_trust": photo_suite.trust,
    "heat_maps": photo_suite.heat_maps,
    "transfer_costs": transfer.costs,
    "few_shot": transfer.few_shot,
    "pairs": pairs.accuracy,
    "pair_costs": pairs.costs,
    "durability": durability.costs,
    "estimator": search.estimator,
    "search": search.command,
    "interfaces": interfaces.beside_plain_keras,
    "shares": training.shares,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--peers", type=Path, help="the Python of the peers' environment")
    parser.add_argument("--work", type=Path, help="keep runs, data and timings here")
    arguments = parser.parse_args()
    if strangers := set(arguments.parts) - set(PARTS):
        parser.error(f"unknown parts: {', '.join(strangers)}")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench((arguments.work or Path(scratch)).absolute(), arguments.peers)
        for name in arguments.parts or [part for part in PARTS if part != "gpu"]:
            rows = list(PARTS[name](bench))
            print(name, markdown_table(["what", "measured", "target", ""], rows), sep="\n", flush=True)
            if name != "gpu":
                heads = ["what", "measured" if PRECISION == "bfloat16" else "measured, without bfloat16"]
                replace_section("docs/benchmarks.md", name, markdown_table(heads, (row[:2] for row in rows)))


if __name__ == "__main__":
    main()
