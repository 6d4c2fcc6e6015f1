"""Telling a site's background from its people, without labels.

Background is sound that comes back almost unchanged at other times. Passers-by differ from each other,
however many there are. A crowd can sound the same for hours, so what may be one is never background.
"""

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from scipy.special import expit

from passerby.arrays import Bools, Doubles, Floats, Ints
from passerby.training.adaptation.hearing import Heard

_SURE, _LIKELY = 0.9, 0.6
_LEAST_SWING_DB = 3.0  # a hum or a held note swings less than any murmur
_LEAST_STEP_SWING_DB = 5.0  # and a rattle less than steps
_VOICE_SHARE, _STEP_SHARE = 0.1, 0.35  # children's screams get little more of a voice than a cat does
_FAINTEST_PROBABILITY = 0.05
_MISTAKEN_FROM, _LEAST_MISTAKEN_S = 0.3, 30
_SMOOTHED_S, _AMID_S = 7, 181
_MOST_COMPARED_S = 4000
_QUERIES_AT_ONCE = 1000
_OTHER_TIME_S = 120
_RECURRING_SHARE = 0.01
_NOVELTY_OF_BACKGROUND = 0.25
"""As a share of the novelty of the median planted person."""


def find_background(heard: Heard, known_empty: Bools) -> Bools:
    """The seconds that sound like a hundredth of the site's other seconds, and not like people.

    Sounding like people is no bar to a second that matches such sound where labels say there was nobody.
    """
    if not heard.planted.any():
        return np.zeros_like(heard.usable)
    timbre, planted_timbre = (_smoothed(each, heard.usable) for each in (heard.timbre, heard.planted_timbre))
    seconds, planted = np.flatnonzero(heard.usable), _thinned(np.flatnonzero(heard.planted))
    compared = _thinned(seconds)
    person = np.median(_novelty(planted_timbre[planted], planted, timbre[compared], compared))
    recurring = np.zeros_like(heard.usable)
    novelty = _novelty(timbre[seconds], seconds, timbre[compared], compared)
    recurring[seconds] = novelty < _NOVELTY_OF_BACKGROUND * person
    doubtful = recurring & _like_people(heard, recurring)
    mistaken = doubtful & known_empty & (expit(heard.logit) > _MISTAKEN_FROM)
    if mistaken.sum() >= _LEAST_MISTAKEN_S:
        examples, asked = _thinned(np.flatnonzero(mistaken)), np.flatnonzero(doubtful)
        unlike = _novelty(timbre[asked], asked, timbre[examples], examples)
        doubtful[asked] = unlike >= _NOVELTY_OF_BACKGROUND * person
    return recurring & ~doubtful


def surely_people(heard: Heard) -> Bools:
    """The seconds around which the built-in model is sure of voices or of steps."""
    p_voice, p_steps, swing_db = _cues(heard)
    sure = (p_voice > _SURE) | ((p_steps > _SURE) & (swing_db > _LEAST_STEP_SWING_DB))
    return np.asarray(heard.usable & sure)


def _like_people(heard: Heard, recurring: Bools) -> Bools:
    """The seconds near a likely person, and minutes whose recurring sound may be a crowd.

    Of a noise that the built-in model takes for someone, it seldom puts much down to a voice or to steps.
    """
    p_voice, _, swing_db = _cues(heard)
    near = maximum_filter1d(surely_people(heard), _SMOOTHED_S)
    near |= (p_voice > _LIKELY) & (swing_db > _LEAST_SWING_DB)
    weights = (heard.p_someone * recurring).astype(np.float64) + 1e-6

    def usual(values: Floats) -> Doubles:
        return np.asarray(uniform_filter1d(weights * values, _AMID_S) / uniform_filter1d(weights, _AMID_S))

    # Geometric means, which a few passers-by can't lift.
    voice, steps = (
        np.exp(usual(np.log((each + 1e-4) / (heard.p_someone + _FAINTEST_PROBABILITY))))
        for each in (heard.p_voice, heard.p_steps)
    )
    usual_swing_db = usual(heard.swing_db)
    crowd = (voice > _VOICE_SHARE) & (usual_swing_db > _LEAST_SWING_DB)
    return np.asarray(near | crowd | ((steps > _STEP_SHARE) & (usual_swing_db > _LEAST_STEP_SWING_DB)))


def _cues(heard: Heard) -> Floats:
    return _smoothed(np.stack([heard.p_voice, heard.p_steps, heard.swing_db], axis=1), heard.usable).T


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
