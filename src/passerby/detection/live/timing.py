"""Keeps a live stream's seconds on the wall clock."""

_WINDOW_S = 30
_TOLERANCE_S = 2.0
_STEADY_WITHIN_S = 5.0


class StreamClock:
    """When a stream began, such that counting its seconds from there gives their true times.

    A sound card gains or loses seconds a day, a network loses audio, and a small computer sets its clock
    after it has started. So `start_s` moves whenever the count has been off for a whole window.
    """

    def __init__(self, start_s: int) -> None:
        self.start_s = start_s
        self._window_from_s = 0.0
        self._lags_s: list[float] = []

    def observe(self, received_s: float, now_s: float) -> int:
        """Note that this much audio had come by this time. Gives how far `start_s` moved, mostly 0."""
        self._lags_s.append(now_s - self.start_s - received_s)
        if received_s - self._window_from_s < _WINDOW_S:
            return 0
        # Audio can be held up but can't come early, so the least lag is the clock's own.
        least, most = min(self._lags_s), max(self._lags_s)
        self._window_from_s, self._lags_s = received_s, []
        is_ahead = most < -_TOLERANCE_S and most - least < _STEADY_WITHIN_S  # Not a file read at full speed.
        step_s = round(least) if least > _TOLERANCE_S or is_ahead else 0
        self.start_s += step_s
        return step_s
