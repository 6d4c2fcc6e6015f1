"""Passerby hears pedestrians in street recordings, through traffic noise."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from passerby.errors import PasserbyError

if TYPE_CHECKING:
    from passerby.detection.api import detect
    from passerby.detection.detector import Detector

__all__ = ["Detector", "PasserbyError", "detect"]

# Loaded on first use, so that `passerby --help` doesn't wait for NumPy and ONNX Runtime.
_LAZY_MODULES = {"detect": "passerby.detection.api", "Detector": "passerby.detection.detector"}


def __getattr__(name: str) -> Any:
    if name in _LAZY_MODULES:
        return getattr(import_module(_LAZY_MODULES[name]), name)
    raise AttributeError(f"module 'passerby' has no attribute {name!r}")
