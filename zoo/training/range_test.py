"""The learning-rate range test: a short run with a rising rate, after which the weights are put back."""

import numpy as np

from zoo._utils import interrupts
from zoo._utils.libraries import stock_settings
from zoo.runs.evidence import RangeTest
from zoo.training.stage import Stage

LOWEST, HIGHEST, STEPS = 1e-6, 10.0, 200


def _has_blown_up(losses: np.ndarray) -> bool:
    return not np.isfinite(losses).all() or bool((losses[-1:] > 5 * losses[:10].sum()).any())


@stock_settings()
def range_test(stage: Stage) -> RangeTest:
    """The chosen rate is a tenth of the one at which the smoothed loss is lowest."""
    rates = np.geomspace(LOWEST, HIGHEST, STEPS)
    before = [variable.numpy() for variable in stage.model.variables]
    learner = stage.learner(LOWEST, STEPS, lambda steps: rates[steps])
    losses = np.empty(0)
    try:
        while len(losses) < STEPS and not _has_blown_up(losses):
            interrupts.check()
            losses = np.append(losses, learner.run(len(losses), min(5, STEPS - len(losses)))[1])
    finally:
        for variable, value in zip(stage.model.variables, before, strict=True):
            variable.assign(value)
    losses = losses[np.logical_and.accumulate(np.isfinite(losses))]
    window = np.hanning(15)
    smooth = np.convolve(np.pad(losses, 7, mode="edge"), window / window.sum(), "valid")
    chosen = float(f"{rates[smooth.argmin()] / 10:.2g}")
    return RangeTest(rates=rates[: len(smooth)].tolist(), losses=smooth.tolist(), chosen=chosen)
