"""Turning scores into calibrated probabilities and flags. Fit these on validation data."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from passerby.arrays import Bools
from passerby.evaluation.metrics import counts_by_score

_NEWTON_STEPS = 50
_RIDGE = 1e-9


def fit_calibration(reference: Bools, score: ArrayLike, prior: float | None = None) -> tuple[float, float]:
    """Platt's `scale` and `bias`: the probability is `expit(scale * score + bias)`.

    With `prior`, probabilities suit a place that is occupied for that share of the time.
    """
    x = np.asarray(score, np.float64)
    centre, spread = x.mean(), x.std() or 1.0
    x = (x - centre) / spread
    occupied = np.count_nonzero(reference)
    # Platt's softened targets keep the fit finite when the classes don't overlap or one is absent.
    target = np.where(reference, (occupied + 1) / (occupied + 2), 1 / (len(x) - occupied + 2))
    base = float(logit(target.mean()))

    def loss(scale: float, bias: float) -> float:
        logits = scale * x + bias
        return float((np.logaddexp(0, logits) - target * logits).mean())

    weights = np.array([0.0, base])
    for _ in range(_NEWTON_STEPS):
        probability = expit(weights[0] * x + weights[1])
        error, slope = probability - target, probability * (1 - probability)
        hessian = np.array([[slope @ (x * x), slope @ x], [slope @ x, slope.sum()]]) + _RIDGE * np.eye(2)
        step = np.linalg.solve(hessian, [error @ x, error.sum()])
        if np.abs(step).max() < 1e-6:
            break
        before = loss(*weights)
        while loss(*(weights - step)) > before and np.abs(step).max() > 1e-9:
            step /= 2
        weights -= step
    scale = float(weights[0] / spread)
    bias = float(weights[1] - scale * centre)
    return scale, bias if prior is None else bias + float(logit(prior)) - base


def best_threshold(reference: Bools, score: ArrayLike) -> float:
    """The threshold with the highest balanced accuracy, midway between the scores on either side."""
    values, occupied, empty = counts_by_score(reference, score)
    if len(values) < 2 or not occupied.any() or not empty.any():
        return float(values.mean())
    gain = (np.cumsum(empty) / empty.sum() - np.cumsum(occupied) / occupied.sum())[:-1]
    last_unflagged = int(gain.argmax())
    return float(values[last_unflagged : last_unflagged + 2].mean())
