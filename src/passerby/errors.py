"""The one error that users are meant to see."""

from importlib.util import find_spec

_MODULES_OF_EXTRA = {
    "train": ("torch", "lightning", "onnx", "requests", "tflite"),
    "video": ("torch", "transformers", "PIL"),
    "cluster": ("distributed",),
}


class PasserbyError(Exception):
    """Input that can't be used. The message is one sentence with the cause and the remedy."""


def require_extra(extra: str) -> None:
    """Stop with the install line unless the optional dependencies called `extra` are present."""
    if not all(find_spec(module) for module in _MODULES_OF_EXTRA[extra]):
        raise PasserbyError(
            f"This needs Passerby's '{extra}' extra: in a clone of Passerby, run pip install \".[{extra}]\"."
        )
