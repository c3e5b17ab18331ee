"""The packages that only some features need."""

from importlib.util import find_spec

from .errors import Error

_PACKAGES = {
    "onnx": ("onnx", "onnx-ir", "onnxscript", "sympy"),
    "dask": ("dask",),
    "video": ("av",),
}


def require_extra(extra: str, feature: str) -> None:
    if absent := [name for name in _PACKAGES[extra] if not find_spec(name.replace("-", "_"))]:
        raise Error(
            f"{feature} needs convgen's {extra} extra; run `pip install {' '.join(absent)}`"
        )
