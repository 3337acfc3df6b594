"""Held-out error against size: the default method's fronts, beside the recorded peers."""

from statistics import median

import matplotlib.pyplot as plt
import numpy as np
from common import average, shuffled_folds

from rulec.table.target import error
from rulec.validation import pooled, predictions_of

LIMITS = (12, 18, 27, 40, 60, 90, np.inf)
PEERS = {
    "cart": "pruned tree",
    "figs": "FIGS",
    "linear": "linear",
    "operon": "Operon",
    "lightgbm": "LightGBM",
    "forest": "random forest",
}
_AXES = {
    "classification": {"ylabel": "Mean percent wrong", "ylim": (10, 18)},
    "regression": {"ylabel": "Relative squared error", "ylim": (0.09, 0.32)},
}


def front_of(data_set, folds):
    """For each limit, the error and size of the largest rules within it, up to the chosen ones."""
    table, target = data_set.load()
    truth, points = pooled(folds).truth, []
    for limit in LIMITS:
        answers, sizes = [], []
        for fold, (_, test) in zip(folds, shuffled_folds(target), strict=True):
            within = sum(point.n_nodes <= limit for point in fold.model.front) - 1
            model = fold.model.at_point(min(max(within, 0), fold.model.chosen))
            answers.append(predictions_of(model, table.rows(test), target, test).answers)
            sizes.append(model.point.n_nodes)
        wrong = error(np.concatenate(answers), truth, bool(target.classes))
        points.append((data_set.measure(wrong), median(sizes)))
    return points


def draw(fronts, peers, path):
    """`fronts` pairs each data set with its `front_of`."""
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "rulec", "font.size": 10}
    figure, panels = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
    for panel, (task, axis) in zip(panels, _AXES.items(), strict=True):
        sets, points = zip(*(pair for pair in fronts if pair[0].task == task), strict=True)
        errors, sizes = np.transpose(points)
        curve = [(median(n), average(task, e)) for n, e in zip(sizes, errors, strict=True)]
        panel.plot(*zip(*curve, strict=True), "o-", color="#1f5fbf", markersize=4)
        _label(panel, "rulec", curve[-1], "#1f5fbf")
        for peer, name in PEERS.items():
            if all((each.name, peer) in peers for each in sets):
                errors = [each.measure(each.peer_error(peers, peer)) for each in sets]
                place = median(peers[each.name, peer][1] for each in sets), average(task, errors)
                panel.plot(*place, "s", color="#666", markersize=5)
                _label(panel, name, place, "#444")
        panel.set(xscale="log", xlim=(7, 2e6), xlabel="Median size, in nodes", **axis)
        panel.set_title(f"{len(sets)} {task} sets")
        panel.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def _label(panel, text, place, colour):
    panel.annotate(text, place, (6, 0), textcoords="offset points", va="center", color=colour)
