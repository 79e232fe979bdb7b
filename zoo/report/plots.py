"""The plots of a run."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from zoo.report.canvas import logarithmic, look, new_figure, short
from zoo.runs.evidence import RangeTest
from zoo.runs.history import History

MOST_CLASSES_DRAWN = 30


def _places(history: History) -> list[float]:
    """Where each row lies on an axis of epochs. A stage's last epoch may be only a part of one."""
    steps = np.diff([0, *(row.get("step", row["epoch"]) for row in history)])
    same_stage = [False, *(before.get("stage") == row.get("stage") for before, row in pairwise(history))]
    return np.cumsum(np.where(same_stage, np.minimum(steps / np.roll(steps, 1), 1), 1)).tolist()


def _without_spikes(axis: Any, series: list[np.ndarray]) -> None:
    """Leave out the few values that lie so far from the rest that they would flatten them, and say so."""
    values = np.sort(np.concatenate([[], *series]))
    if len(values) < 8:
        return
    few = max(1, len(values) // 100)
    low, high = values[few], values[-1 - few]
    shown = values[np.abs(values - (low + high) / 2) <= 2.5 * (high - low)]
    if high > low and len(shown) < len(values):
        margin = 0.05 * np.ptp(shown)
        axis.axes.set(**{f"{axis.axis_name}lim": (shown[0] - margin, shown[-1] + margin)})
        axis.set_label_text(f"{axis.get_label_text()} ({len(values) - len(shown)} off the scale)".strip())


def _line(axes: Any, history: History, column: str, label: str, **style: Any) -> None:
    points = [(place, row[column]) for place, row in zip(_places(history), history, strict=True) if column in row]
    if points:
        axes.plot(*zip(*points, strict=True), marker="o" if len(points) <= 30 else "", ms=4, label=label, **style)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))


@look()
def learning_curves(history: History, curve: list[list[float]], main_metric: str) -> Figure:
    figure, (loss, metric, rate) = new_figure(3, 10.5, 3.1)
    steps, losses, rates = np.array(curve).T
    epochs = np.interp(steps, [0, *history["step"]], [0, *_places(history)])
    if len(history) <= 30:
        loss.plot(epochs, losses, color="C0", alpha=0.3, lw=1)
    for axes, name in ((loss, "loss"), (metric, main_metric)):
        _line(axes, history, name, "training", color="C0")
        _line(axes, history, f"val_{name}", "validation", color="C1")
        axes.set(title=name.capitalize().replace("_", " ").replace("Rmse", "RMSE"), xlabel="epoch")
        for place, (row, following) in zip(_places(history), pairwise(history), strict=False):
            if row.get("stage") != following.get("stage"):
                axes.axvline(place, color="grey", ls=":", lw=1)
    loss.legend()
    for axes in (loss, metric):
        _without_spikes(axes.yaxis, [line.get_ydata() for line in axes.lines if len(line.get_ydata()) > 2])
    rate.plot(epochs, rates, color="C2")
    rate.set(title="Learning rate", xlabel="epoch", ylim=(0, rates.max() * 1.08))
    metric.set_xlim(loss.get_xlim())
    return figure


@look()
def overlaid_curves(histories: Mapping[str, History], main_metric: str) -> Figure:
    """Each run's validation curves, or its training curves if it had no validation data."""
    figure, (loss, metric) = new_figure(2, 10.5, 4)
    for index, (label, history) in enumerate(histories.items()):
        prefix, suffix = ("val_", "") if "val_loss" in history[0] else ("", " (training)")
        for axes, name in ((loss, "loss"), (metric, main_metric)):
            _line(axes, history, prefix + name, f" {label}{suffix}", color=f"C{index}")
            axes.set(title=f"Validation {name}", xlabel="epoch")
    values = np.concatenate([line.get_ydata() for line in loss.lines])
    if values.min() > 0 and values.max() > 100 * values.min():
        logarithmic(loss.yaxis)
    loss.legend()
    return figure


@look()
def range_test(test: RangeTest) -> Figure:
    rates, losses, chosen = test.rates, test.losses, test.chosen
    figure, (axes,) = new_figure(1, 5.5, 3.3)
    axes.plot(rates, losses)
    axes.axvline(chosen, color="C1", label=f"chosen: {chosen:g}")
    logarithmic(axes.xaxis)
    axes.set(title="Range test", xlabel="learning rate", ylabel="smoothed loss", ylim=(0, max(losses[:20]) * 1.5))
    axes.legend()
    return figure


@look()
def confusion_matrix(y: np.ndarray, predicted: np.ndarray, classes: list[str]) -> Figure:
    """Of many classes, those with the most mistakes."""
    errors = np.bincount(y[y != predicted], minlength=len(classes))
    shown = np.sort(np.argsort(-errors, kind="stable")[:MOST_CLASSES_DRAWN])
    whole = np.array([np.bincount(predicted[y == label], minlength=len(classes)) for label in shown])
    counts, names = whole[:, shown], [short(classes[label], 28) for label in shown]
    if others := ["any other"] * (len(shown) < len(classes)):
        counts = np.column_stack([counts, whole.sum(axis=1) - counts.sum(axis=1)])
    shares = counts / np.maximum(np.bincount(y, minlength=len(classes))[shown, None], 1)
    side = float(np.clip(2.2 + 0.28 * len(shown) + 0.05 * max(map(len, names)), 3.6, 10))
    figure, (axes,) = new_figure(1, side + 0.2, side)
    axes.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1)

    slanted = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if max(map(len, names)) > 3 else {}
    axes.set_xticks(range(counts.shape[1]), names + others, **slanted)
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="predicted", ylabel="true")
    axes.grid(False)
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.35 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", size=8, color=colour, in_layout=False)
    return figure


@look()
def binary_curves(is_positive: np.ndarray, probability: np.ndarray, threshold: float) -> Figure:
    from sklearn.metrics import precision_recall_curve, roc_curve

    figure, (roc, pr) = new_figure(2, 8.5, 3.8)
    called = probability >= threshold
    recall = called[is_positive].mean()
    roc.plot(*roc_curve(is_positive, probability)[:2])
    roc.plot([0, 1], [0, 1], color="grey", ls=":", label="guessing")
    roc.plot(called[~is_positive].mean(), recall, "o", color="C1", label=f"threshold {threshold:.3g}")
    roc.set(title="ROC curve", xlabel="false positive rate", ylabel="recall")
    roc.legend(loc="lower right")
    pr.plot(*precision_recall_curve(is_positive, probability)[1::-1], drawstyle="steps-post")
    pr.axhline(is_positive.mean(), color="grey", ls=":")
    pr.plot(recall, is_positive[called].mean() if called.any() else 1, "o", color="C1")
    pr.set(title="Precision and recall", xlabel="recall", ylabel="precision", ylim=(0, 1.03))
    return figure


@look()
def regression_fit(true: np.ndarray, predicted: np.ndarray, target: str) -> Figure:
    figure, (fit, residuals) = new_figure(2, 8.5, 3.8)
    true, predicted = (values[:: -(-len(true) // 5000)] for values in (true, predicted))
    dots = {"s": 14, "alpha": 0.7 if len(true) < 500 else 0.2, "linewidths": 0}
    fit.scatter(true, predicted, **dots)
    fit.axline((true.mean(), true.mean()), slope=1, color="grey", ls=":")
    fit.set(title=f"Predicted against true {short(target, 24)}", xlabel="true", ylabel="predicted")
    residuals.scatter(predicted, true - predicted, **dots)
    residuals.axhline(0, color="grey", ls=":")
    residuals.set(title="Residuals", xlabel="predicted", ylabel="true minus predicted")
    for axis, values in (
        (fit.xaxis, true),
        (fit.yaxis, predicted),
        (residuals.xaxis, predicted),
        (residuals.yaxis, true - predicted),
    ):
        _without_spikes(axis, [values])
        axis.set_major_locator(MaxNLocator(5))
        axis.axes.ticklabel_format(axis=axis.axis_name, scilimits=(-3, 5))
    return figure


@look()
def reliability(stated: np.ndarray, true: np.ndarray) -> Figure:
    figure, (axes,) = new_figure(1, 4.6, 4)
    least = max(min(stated.min(), true.min()) - 0.05, 0)
    axes.plot([least, 1], [least, 1], color="grey", ls=":", label="perfect")
    axes.plot(stated, true, marker="o", label="a tenth of the answers each")
    axes.set(
        title=f"Calibration error {np.abs(stated - true).mean():.3f}", xlabel="stated probability", ylabel="came true"
    )
    axes.legend(loc="upper left")
    return figure


@look()
def importances(names: list[str], growth: np.ndarray, loss: str) -> Figure:
    order = np.argsort(-growth, kind="stable")[:20][::-1]
    figure, (axes,) = new_figure(1, 7, 1 + 0.22 * len(order))
    axes.barh(range(len(order)), growth[order])
    axes.set_yticks(range(len(order)), [short(names[place], 32) for place in order])
    axes.set(xlabel=f"rise in {loss.replace('mse', 'squared error').replace('_', ' ')} when the column is shuffled")
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.grid(False, axis="y")
    return figure


@look()
def embedding_map(embeddings: np.ndarray, labels: list[str]) -> Figure:
    """Neighbours stay neighbours on the map, but distances between clusters mean little."""
    from sklearn.manifold import TSNE

    perplexity = min(30, max(1, (len(labels) - 1) / 3))
    points = TSNE(perplexity=perplexity, max_iter=300, init="random", random_state=0).fit_transform(embeddings)
    figure, (axes,) = new_figure(1, 7, 4.8)
    for name in sorted(set(labels)):
        axes.scatter(*points[np.array(labels) == name].T, s=14, linewidths=0, label=f" {short(name[-24:], 24)}")
    axes.set(xticks=[], yticks=[], title="t-SNE of held-out examples")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


@look()
def search_progress(numbers: list[int], values: list[float], metric: str, higher: bool) -> Figure:
    figure, (axes,) = new_figure(1, 6.5, 3.6)
    axes.scatter(numbers, values, s=18, label="finished trials")
    axes.step(
        numbers, (np.maximum if higher else np.minimum).accumulate(values), "C1", where="post", label="best so far"
    )
    axes.set(xlabel="trial", ylabel=f"validation {metric}")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()
    return figure


@look()
def search_settings(settings: Mapping[str, list[Any]], values: list[float], metric: str) -> Figure:
    """The result against each searched key."""
    figure, panels = new_figure(len(settings), 0.8 + 3 * len(settings), 3.6)
    for axes, (key, tried) in zip(panels, settings.items(), strict=True):
        numeric = all(isinstance(each, int | float) and not isinstance(each, bool) for each in tried)
        axes.scatter(tried if numeric else [short(str(each)) for each in tried], values, s=18)
        if numeric and min(tried) > 0 and max(tried) > 20 * min(tried):
            logarithmic(axes.xaxis)
        if numeric and all(isinstance(each, int) for each in tried) and axes.get_xscale() == "linear":
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.set(xlabel=key)
        axes.tick_params(axis="x", rotation=0 if numeric else 30)
    panels[0].set(ylabel=f"validation {metric}")
    return figure
