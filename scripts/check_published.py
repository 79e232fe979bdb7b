"""Check each shipped model's published figures against its data, and the README's table against the cards."""

import sys

from pages import ROOT
from publish import table

import zoo
from zoo._utils.console import verbosity
from zoo.runs.folder import pretrained

wrong = [] if table() in (ROOT / "README.md").read_text(encoding="utf-8") else ["README.md"]
for name in pretrained():
    run = zoo.Run(name)
    with verbosity(False):
        measured = zoo.evaluate(name)
    # Another processor rounds differently, which can tip an example that lies on a boundary.
    slack = 2 / run.card.data.examples["test"]
    if any(abs(value - run.metrics["test"][key]) > slack for key, value in measured.items()):
        wrong.append(name)
    print(f"{name}: published {run.metrics['test']['accuracy']:.2%}, measured {measured['accuracy']:.2%}")
sys.exit(f"Wrong: {', '.join(wrong)}" if wrong else 0)
