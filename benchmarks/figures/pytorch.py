"""`torch.compile` through convgen, beside the imported kernel and Inductor with freezing."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import convgen

from ..exported import Exported
from ..race import best_seconds
from ..results import Figure
from ..worker import Worker

CASES = (
    Exported("ResNet-18", (1, 3, 224, 224)),
    Exported("MobileNetV2", (1, 3, 224, 224)),
    Exported("ResNet-50", (1, 3, 224, 224)),
    Exported("EfficientNet-B0", (1, 3, 224, 224)),
    Exported("YOLOv8n", (1, 3, 640, 640)),
    Exported("Zero-DCE", (1, 3, 180, 320)),
    Exported("HiFi-GAN", (1, 192, 172)),
    Exported("U-Net 3-D", (1, 1, 64, 64, 64)),
)
_ROUNDS = 7


def measure(case: Exported, target: str) -> Iterator[Figure]:
    case.spec()  # which exports in a worker of its own
    with Worker({}) as worker:
        ours, imported, bare, inductor = worker.run(seconds, case, target)
    name, detail = f"torch.compile of {case.name}", f"{ours * 1e3:.3g} ms on one thread"
    limit = f"{detail}; a back end that only calls the import keeps {imported / bare:.2f}"
    yield Figure(f"{name}, beside its import", imported / ours, "x", 0.9, True, limit)
    yield Figure(f"{name}, beside Inductor", inductor / ours, "x", 1, True, detail)


def seconds(case: Exported, target: str) -> list[float]:
    import torch
    from torch._inductor import config

    from .. import zoo

    torch.set_num_threads(1)
    x = torch.from_numpy(case.nchw_input())
    imported = partial(convgen.compile(case.spec(), target), x.numpy(), threads=1)

    def compiled(**how: Any) -> Callable[[], object]:
        return partial(torch.compile(zoo.build(case.architecture), **how), x)

    def bare(graph: torch.fx.GraphModule, _: object) -> Callable[..., object]:
        """Dynamo's own share of a call, which no back end can save."""
        count = len(graph.graph.output_node().all_input_nodes)
        return lambda *_: [imported()] * count

    ours = compiled(backend="convgen", options={"target": target})
    calls: list[Callable[[], object]] = [ours, imported, compiled(backend=bare), compiled()]
    with torch.no_grad():
        with config.patch(freezing=True):  # which also changes what Dynamo gives other back ends
            calls[-1]()
        return best_seconds(calls, _ROUNDS)
