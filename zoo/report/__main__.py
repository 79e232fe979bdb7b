"""The other end of `Drawing`: get ready, then draw the report of the folder named on standard input."""

import gc
import io
import json
import os
import sys
from pathlib import Path

gc.disable()
from zoo.report.canvas import new_figure, save_figure  # noqa: E402
from zoo.report.page import write_report  # noqa: E402
from zoo.report.pictures import draw_pictures  # noqa: E402

figure, axes = new_figure(1, 1, 1)
axes[0].set_title("Fonts load on first use.")
save_figure(figure, io.BytesIO())
if line := sys.stdin.readline():
    write_report(Path(json.loads(line)), draw_pictures)
os._exit(0)  # The run is waiting, and there is nothing to tidy.
