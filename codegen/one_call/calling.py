"""Finds the kernel of a call among those of earlier calls, or else makes it."""

import pickle
import re
from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from typing import Any

import numpy as np

from ..api import compile
from ..errors import SpecError
from ..runtime.kernel import Kernel
from ..runtime.losses import bare_numbers
from ..runtime.weights import Array, numbers
from .specs import axes_of, spec_of

_WEIGHT_FIELDS = ("weight", "bias", "slope")
_SAMPLES = 61  # of an array, which tell a network's layers apart; a prime, to fall on all taps
_MOST_KERNELS = 256
_MOST_BYTES = 512 << 20  # of the weights that are kept, in all their forms
_IN_PYTHON = {  # what a spec's errors say, and how that is put for a call
    r"^(ops\[0\][.: ]*|input\.)": "",
    "(put .* or )?change the input's dtype": "convert it, as with .astype('float32')",
    "add a cast op": "convert the input, as with .astype('float32')",
    r"`(\w+): (\d+|\[.*?\])`": r"\1=\2",
    r"`(\w+): (\w+)`": r'\1="\2"',
}


@dataclass(slots=True)
class _Bound:
    kernel: Kernel
    contents: tuple[bytes, ...]  # of the arrays that were bound
    size_bytes: int
    used: int = 0  # by the clock


# Threads need no lock: at worst, two of them bind the same weights.
_recent: dict[Hashable, _Bound] = {}
_clock = count(1)


def call(op: str, fields: dict[str, Any]) -> Array:
    """`fields` are all of a function's arguments, and are used up."""
    x, layout, out, threads = map(fields.pop, ("x", "layout", "out", "threads"))
    if type(x) is not np.ndarray:
        x = _as_array(x)
    layout, channels = axes_of(op, x.shape, layout)
    arrays: dict[str, Array] = {}
    samples: list[Hashable] = []
    for name in _WEIGHT_FIELDS:
        value = fields.get(name)
        if value is None or type(value) in (dict, bool):
            continue
        array = value if type(value) is np.ndarray else numbers(name, value)
        arrays[name] = array = np.asarray(array, order="C")
        fields[name] = True
        samples += array.shape, array.dtype, array.ravel()[:: array.size // _SAMPLES + 1].tobytes()
    key = op, x.dtype, layout, channels, _frozen(op, [*fields.values()]), *samples
    bound = _recent.get(key)
    # An array may have been changed in place, which only its whole content shows. Unlike `==`,
    # `startswith` is memcmp, and copies nothing.
    if not (bound and all(map(bytes.startswith, bound.contents, arrays.values()))):  # type: ignore[arg-type]
        spec = spec_of(op, x.dtype.name, layout, channels, arrays, fields)
        kernel = _unbound(op, _frozen(op, spec)).bind(**arrays)
        if lacking := kernel.missing_weights:
            raise TypeError(f"{op} needs an array as `{lacking[0].rpartition('.')[2]}`")
        contents = tuple(array.tobytes() for array in arrays.values())
        bound = _Bound(kernel, contents, kernel.packed_bytes + 2 * sum(map(len, contents)))
        _make_room(bound.size_bytes)
        _recent[key] = bound
    bound.used = next(_clock)
    y: Array = bound.kernel(x, out=out, threads=threads)
    return y


def _as_array(x: Any) -> Array:
    """A list has no dtype of its own, and float64 holds its numbers best."""
    is_list = isinstance(x, list | tuple)
    array = np.asarray(bare_numbers(x, "the input"))
    return array.astype(np.float64) if is_list and array.dtype.kind in "iu" else array


def _frozen(op: str, values: object) -> bytes:
    """Exact, for lists and arrays too."""
    try:
        return pickle.dumps(values)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise TypeError(f"{op} takes plain values, such as numbers and names: {error}") from None


@lru_cache(_MOST_KERNELS)
def _unbound(op: str, frozen_spec: bytes) -> Kernel:
    try:
        return compile(pickle.loads(frozen_spec))
    except SpecError as error:  # its places are those of a spec that the caller never saw
        raise SpecError(
            "\n".join(_reworded(op, line) for line in str(error).splitlines())
        ) from None


def _reworded(op: str, line: str) -> str:
    for pattern, words in _IN_PYTHON.items():
        line = re.sub(pattern, words, line)
    return line if line.startswith(op) else f"{op}: {line}"


def _make_room(size_bytes: int) -> None:
    latest_first = sorted(_recent.copy().items(), key=lambda pair: -pair[1].used)
    for number, (key, bound) in enumerate(latest_first, 2):
        size_bytes += bound.size_bytes
        if number > _MOST_KERNELS or size_bytes > _MOST_BYTES:
            _recent.pop(key, None)
