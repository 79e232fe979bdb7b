"""The other end of `checking._write_on_tensorflow`: write one format, and leave its answers beside it."""

import sys
from pathlib import Path

from zoo._utils.bundles import read_bundle, write_bundle
from zoo._utils.libraries import claim_process
from zoo.formats.master import Master
from zoo.formats.opening import open_model_file
from zoo.formats.writers import RUN_FORMATS

claim_process()
draft = Path(sys.argv[1])
job = read_bundle(draft.with_name("job.npz"))
form = next(form for form in RUN_FORMATS.values() if form.file == draft.name)
form.write(Master(open_model_file(draft.with_name("master.keras")), job["sample"], job["description"]), draft)
write_bundle(draft.with_name("job.npz"), {"answers": form.run(draft, job["sample"])})
