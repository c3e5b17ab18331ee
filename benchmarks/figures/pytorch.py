"""`torch.compile` through convgen, beside the imported kernel and Inductor with freezing."""

from collections.abc import Iterator
from functools import partial

import convgen

from ..exported import Exported
from ..race import best_seconds
from ..results import Figure
from ..worker import Worker

CASES = (
    Exported("ResNet-18", (1, 3, 224, 224)),
    Exported("MobileNetV2", (1, 3, 224, 224)),
    Exported("Zero-DCE", (1, 3, 180, 320)),
    Exported("HiFi-GAN", (1, 192, 172)),
    Exported("U-Net 3-D", (1, 1, 64, 64, 64)),
)
_ROUNDS = 7


def measure(case: Exported, target: str) -> Iterator[Figure]:
    case.spec()  # which exports in a worker of its own
    with Worker({}) as worker:
        ours, imported, inductor = worker.run(seconds, case, target)
    name, detail = f"torch.compile of {case.name}", f"{ours * 1e3:.3g} ms on one thread"
    yield Figure(f"{name}, beside its import", imported / ours, "x", 0.9, True, detail)
    yield Figure(f"{name}, beside Inductor", inductor / ours, "x", 1, True, detail)


def seconds(case: Exported, target: str) -> list[float]:
    import torch
    from torch._inductor import config

    from .. import zoo

    torch.set_num_threads(1)
    x = torch.from_numpy(case.nchw_input())
    ours = torch.compile(
        zoo.build(case.architecture), backend="convgen", options={"target": target}
    )
    calls = [
        partial(ours, x),
        partial(convgen.compile(case.spec(), target), x.numpy(), threads=1),
        partial(torch.compile(zoo.build(case.architecture)), x),
    ]
    with torch.no_grad():
        with config.patch(freezing=True):  # which also changes what Dynamo gives other back ends
            calls[-1]()
        return best_seconds(calls, _ROUNDS)
