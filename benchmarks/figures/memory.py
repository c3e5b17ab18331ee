"""Peak memory beyond the input and the output, from Linux's count of resident pages."""

import ctypes
import gc
import math
import re
from dataclasses import replace
from pathlib import Path

from ..case import OURS, Settings
from ..classes.networks import compact, espcn
from ..model import Model
from ..results import Figure
from ..worker import Worker

# NCHW, which every peer takes without a second copy.
MODELS = tuple(replace(network((1080, 1920)), layout="NCHW") for network in (espcn, compact))

_THREADS = 2
_FLOAT32_BYTES = 4
_RESET_PEAK = "5"


def measure(model: Model, target: str) -> Figure:
    megabytes = {}
    for contender in (OURS, *model.peers):
        with Worker({}) as worker:
            peak = worker.run(_peak_bytes, model, contender, Settings(target, _THREADS))
        megabytes[contender] = peak / 1e6
    ratio = megabytes[OURS] / min(megabytes[peer] for peer in model.peers)
    detail = ", ".join(f"{contender} {size:.1f} MB" for contender, size in megabytes.items())
    return Figure(f"Memory over the leanest peer's: {model.name}", ratio, "x", 0.1, detail=detail)


def _peak_bytes(model: Model, contender: str, settings: Settings) -> int:
    # A tiny image first, so that the library's own code and threads are not counted.
    replace(model, shape=(*model.shape[:2], 32, 32)).runner(contender, settings).call()
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text(_RESET_PEAK)
    before = _status_bytes("VmRSS")
    model.runner(contender, settings).call()
    peak = _status_bytes("VmHWM")
    shapes = model.shapes()
    return peak - before - _FLOAT32_BYTES * (math.prod(shapes[0]) + math.prod(shapes[-1]))


def _status_bytes(field: str) -> int:
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024
