"""People who are mixed into a site's own sound, so that some seconds are known to hold someone."""

import numpy as np

from passerby.arrays import Bools, Floats
from passerby.audio.frontend import SAMPLE_RATE_HZ
from passerby.simulation import acoustics, presets
from passerby.simulation.sounds import Sounds

_PASS_S = (6, 16)
_PAUSE_S = (2, 10)
_TALKING_CHANCE = 0.5
_CLOSEST_M = (2.0, 8.0)
_CLOSEST_SNR_DB = (-6.0, 12.0)
_AUDIBLE_SNR_DB = -6.0


def plant_people(seconds: Floats, sounds: Sounds, rng: np.random.Generator) -> tuple[Floats, Bools]:
    """`[seconds, 16000]` samples with passers-by added, and the seconds in which one can be heard."""
    mixed, audible = seconds.copy(), np.zeros(len(seconds), bool)
    first_s = int(rng.integers(min(_PAUSE_S[0], len(seconds))))
    while first_s < len(seconds):
        length_s = int(rng.integers(*_PASS_S))
        part = slice(first_s, first_s + length_s)
        site_power = _powers(seconds[part]).mean(axis=1)
        person = _passer_by(length_s, sounds, rng)[: len(site_power)]
        person *= np.sqrt(np.median(site_power)) * acoustics.amplitude(rng.uniform(*_CLOSEST_SNR_DB))
        mixed[part] += person
        audible[part] = _powers(person).max(axis=1) > site_power * acoustics.amplitude(_AUDIBLE_SNR_DB) ** 2
        first_s += length_s + int(rng.integers(*_PAUSE_S))
    return mixed, audible


def _powers(seconds: Floats) -> Floats:
    return acoustics.a_weighted_power(seconds.ravel()).reshape(len(seconds), -1)


def _passer_by(length_s: int, sounds: Sounds, rng: np.random.Generator) -> Floats:
    """Someone who talks or walks, at 0 dBA when nearest."""
    speed = rng.uniform(*presets.WALKING_SPEED_M_PER_S)
    loop = sounds.talk(rng) if rng.random() < _TALKING_CHANCE else sounds.walk(presets.STRIDE_M / speed, rng)
    dry = np.resize(np.roll(loop, rng.integers(len(loop))), length_s * SAMPLE_RATE_HZ)
    room = rng.uniform(*presets.REVERBERATION_S), rng.uniform(*presets.DIRECT_TO_REVERBERANT_DB)
    response = acoustics.convolve(
        acoustics.impulse_response(*room, rng), acoustics.microphone_response(3, rng)
    )
    time_s = np.linspace(-length_s / 2, length_s / 2, length_s * 100)
    envelope = acoustics.pass_by_envelope(time_s, rng.uniform(*_CLOSEST_M), speed).astype(np.float32)
    wet = acoustics.convolve(dry, response)[: len(dry)] * envelope.repeat(SAMPLE_RATE_HZ // 100)
    return wet.reshape(length_s, SAMPLE_RATE_HZ)
