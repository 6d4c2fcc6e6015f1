"""Telling a site's background from its people, without labels.

Background is sound that comes back almost unchanged at other times. Passers-by differ from each other,
however many there are. A crowd can sound the same for hours, so voices are never background.
"""

import numpy as np
from scipy.ndimage import uniform_filter1d

from passerby.arrays import Bools, Floats, Ints
from passerby.training.adaptation.hearing import Heard

_VOICE_PROBABILITY = 0.2
_SMOOTHED_S = 7
_MOST_COMPARED_S = 4000
_QUERIES_AT_ONCE = 1000
_OTHER_TIME_S = 120
_RECURRING_SHARE = 0.01
_NOVELTY_OF_BACKGROUND = 0.15
"""As a share of the novelty of the median planted person."""


def find_background(heard: Heard) -> Bools:
    """The seconds that sound like a hundredth of the site's other seconds, and hold no voice."""
    if not heard.planted.any():
        return np.zeros_like(heard.usable)
    timbre, planted_timbre = (_smoothed(each, heard.usable) for each in (heard.timbre, heard.planted_timbre))
    seconds, planted = np.flatnonzero(heard.usable), _thinned(np.flatnonzero(heard.planted))
    compared = _thinned(seconds)
    person = np.median(_novelty(planted_timbre[planted], planted, timbre[compared], compared))
    background = np.zeros_like(heard.usable)
    novelty = _novelty(timbre[seconds], seconds, timbre[compared], compared)
    background[seconds] = novelty < _NOVELTY_OF_BACKGROUND * person
    return background & ~voiced(heard)


def voiced(heard: Heard) -> Bools:
    """The seconds in or beside which the built-in model hears a voice."""
    nearby = _smoothed(heard.p_voice[:, None], heard.usable)[:, 0]
    return heard.usable & (np.maximum(heard.p_voice, nearby) > _VOICE_PROBABILITY)


def _smoothed(values: Floats, usable: Bools) -> Floats:
    weights = usable[:, None].astype(np.float32)
    total, count = (
        uniform_filter1d(each, _SMOOTHED_S, 0, mode="constant") for each in (values * weights, weights)
    )
    return np.asarray(total / count.clip(1e-3))


def _thinned(seconds: Ints) -> Ints:
    return seconds[:: len(seconds) // _MOST_COMPARED_S + 1]


def _novelty(sounds: Floats, at_s: Ints, others: Floats, others_at_s: Ints) -> Floats:
    """The squared distance within which each sound has `_RECURRING_SHARE` of those at other times."""
    rank, centre, parts = int(len(others) * _RECURRING_SHARE), others.mean(axis=0), []
    others = others - centre
    for first in range(0, len(sounds), _QUERIES_AT_ONCE):
        part = slice(first, first + _QUERIES_AT_ONCE)
        own = sounds[part] - centre
        distances = np.vecdot(own, own)[:, None] + np.vecdot(others, others) - 2 * own @ others.T
        distances[np.abs(at_s[part, None] - others_at_s) < _OTHER_TIME_S] = np.inf
        parts.append(np.partition(distances, rank, axis=1)[:, rank])
    return np.concatenate(parts)
