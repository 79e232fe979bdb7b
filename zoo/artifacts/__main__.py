"""The other end of `checking._write_on_tensorflow`: write one format, and leave its answers beside it."""

import sys
from pathlib import Path

from zoo.artifacts.formats import RUN_FORMATS
from zoo.artifacts.master import Master
from zoo.artifacts.opening import open_model_file
from zoo.backend import claim_process
from zoo.runs.bundles import read_bundle, write_bundle
from zoo.runs.card import Card

claim_process()
draft = Path(sys.argv[1])
job = read_bundle(draft.with_name("job.npz"))
form = next(form for form in RUN_FORMATS.values() if form.file == draft.name)
form.write(Master(open_model_file(draft.with_name("master.keras")), Card(**job["card"]), job["sample"]), draft)
write_bundle(draft.with_name("job.npz"), {"answers": form.run(draft, job["sample"])})
