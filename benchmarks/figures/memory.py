"""Peak memory beyond the input and the output, from Linux's count of resident pages."""

import ctypes
import gc
import re
from dataclasses import replace
from pathlib import Path

import convgen

from ..case import OURS, Settings
from ..classes.networks import compact, espcn
from ..exported import Exported
from ..float_case import FloatCase, port_bytes
from ..results import Figure
from ..worker import Worker

# By the most that convgen may take of the leanest peer's. Every peer takes NCHW without a copy.
GOALS: dict[FloatCase, float] = {
    replace(espcn((1080, 1920)), layout="NCHW"): 0.1,
    replace(compact((1080, 1920)), layout="NCHW"): 0.1,
    Exported("U-Net", (1, 3, 1088, 1920)): 0.1,
    Exported("U-Net", (1, 3, 256, 256)): 1,
    Exported("DRUNet", (1, 3, 256, 256)): 1,
    Exported("ResNet-18", (1, 3, 224, 224)): 1,
    Exported("ResNet-50", (1, 3, 224, 224)): 1,
    Exported("MobileNetV2", (1, 3, 224, 224)): 1,
    Exported("YOLOv8n", (1, 3, 640, 640)): 1,
}

_THREADS = 2
_RESET_PEAK = "5"


def measure(case: FloatCase, target: str) -> Figure:
    settings, megabytes = Settings(target, _THREADS), {}
    ports = port_bytes(convgen.explain(case.spec(), target))
    for contender in (OURS, *case.peers):
        with Worker({}) as worker:  # compiles or converts the model, which is not counted
            worker.run(_call, case, contender, settings)
        with Worker({}) as worker:
            megabytes[contender] = (
                worker.run(_peak_bytes, case, contender, settings) - ports
            ) / 1e6
    ratio = megabytes[OURS] / min(megabytes[peer] for peer in case.peers)
    detail = ", ".join(f"{contender} {size:.1f} MB" for contender, size in megabytes.items())
    name = f"Memory over the leanest peer's: {case.name}"
    return Figure(name, ratio, "x", GOALS[case], detail=detail)


def _call(case: FloatCase, contender: str, settings: Settings) -> None:
    case.runner(contender, settings).call()


def _peak_bytes(case: FloatCase, contender: str, settings: Settings) -> int:
    # A tiny model first, so that the library's own code and threads are not counted.
    _call(espcn((32, 32)), contender, settings)
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text(_RESET_PEAK)
    before = _status_bytes("VmRSS")
    _call(case, contender, settings)
    return _status_bytes("VmHWM") - before


def _status_bytes(field: str) -> int:
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024
