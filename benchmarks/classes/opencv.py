"""Image operations that OpenCV has a function of its own for. Each is a subclass of `Operation`."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random
from types import ModuleType
from typing import Any, ClassVar

import numpy as np
import yaml

from ..case import OURS, Array, BenchmarkClass, Case, Goal, Runner, Settings

_OPENCV = "opencv"
_FLOAT_ERROR = 1e-5  # of the largest output
_SOBEL = np.outer([1, 2, 1], [-1, 0, 1])
_BINOMIAL = [1, 4, 6, 4, 1]

Ops = list[dict[str, Any]]
Shape = tuple[int, int, int]


@dataclass(frozen=True)
class Operation(Case):
    """Borders are OpenCV's default, which is `reflect`."""

    opencv_steps: ClassVar[int] = 0  # how far OpenCV's integers may be from the reference's

    dtype: str = "uint8"
    shape: Shape = (1080, 1920, 1)

    @property
    @abstractmethod
    def title(self) -> str: ...

    @abstractmethod
    def ops(self) -> Ops: ...

    @abstractmethod
    def opencv(self, cv2: ModuleType, x: Array, out: Array) -> Callable[[], object]:
        """The call that fills `out`."""

    @property
    def name(self) -> str:
        return f"{'x'.join(map(str, self.shape))} {self.dtype}, {self.title}"

    @property
    def peers(self) -> tuple[str, ...]:
        return (_OPENCV,)

    def spec(self) -> dict[str, Any]:
        image = {"shape": list(self.shape), "layout": "HWC", "dtype": self.dtype}
        return {"name": "benchmark", "input": image, "ops": self.ops()}

    def input(self) -> Array:
        white = 65535 if self.dtype == "uint16" else 255
        return np.random.default_rng(0).integers(white + 1, size=self.shape).astype(self.dtype)

    def fault(self, contender: str, output: Array, expected: Array) -> str | None:
        if expected.dtype.kind == "f":
            allowed = _FLOAT_ERROR * np.abs(expected).max()
        else:
            allowed = 0 if contender == OURS else self.opencv_steps
        error = np.abs(output.astype(np.float64) - expected).max()
        return None if error <= allowed else f"is off by {error}"

    def peer_runner(self, peer: str, settings: Settings) -> Runner:
        import cv2

        cv2.setNumThreads(settings.threads)
        out = np.zeros_like(self.runner(OURS, settings).result())
        call = self.opencv(cv2, self.input(), out)

        def result() -> Array:
            call()
            return out

        return Runner(call, result)


def _filter(weight: Any, **fields: Any) -> dict[str, Any]:
    return {"op": "filter2d", "weight": weight, "border": "reflect", **fields}


@dataclass(frozen=True)
class Box(Operation):
    opencv_steps = 1
    side: int = 3

    @property
    def title(self) -> str:
        return f"box {self.side}"

    def ops(self) -> Ops:
        return [_filter({"box": self.side})]

    def opencv(self, cv2: ModuleType, x: Array, out: Array) -> Callable[[], object]:
        return lambda: cv2.blur(x, (self.side, self.side), dst=out)


@dataclass(frozen=True)
class Gaussian(Operation):
    """OpenCV is given the same side, which on uint8 is more than it would choose."""

    opencv_steps = 3  # on uint8 its weights have 8 bits
    sigma: float = 1

    @property
    def title(self) -> str:
        return f"Gaussian of sigma {self.sigma}"

    def ops(self) -> Ops:
        return [_filter({"gaussian": self.sigma})]

    def opencv(self, cv2: ModuleType, x: Array, out: Array) -> Callable[[], object]:
        side = 2 * int(4 * self.sigma + 0.5) + 1
        return lambda: cv2.GaussianBlur(x, (side, side), self.sigma, dst=out)


@dataclass(frozen=True)
class PyrDown(Operation):
    @property
    def title(self) -> str:
        return "pyrDown"

    def ops(self) -> Ops:
        if self.dtype == "float32":
            return [_filter({"separable": [[tap / 16 for tap in _BINOMIAL]] * 2}, stride=2)]
        return [_filter({"separable": [_BINOMIAL] * 2}, qbits=8, stride=2)]

    def opencv(self, cv2: ModuleType, x: Array, out: Array) -> Callable[[], object]:
        return lambda: cv2.pyrDown(x, dst=out)


@dataclass(frozen=True)
class Sobel(Operation):
    vertical: bool = False

    @property
    def title(self) -> str:
        return f"Sobel d{'y' if self.vertical else 'x'}"

    def ops(self) -> Ops:
        weight = _SOBEL.T if self.vertical else _SOBEL
        wider = {"output_dtype": "int16"} if self.dtype == "uint8" else {}
        return [_filter(weight.tolist(), **wider)]

    def opencv(self, cv2: ModuleType, x: Array, out: Array) -> Callable[[], object]:
        depth = cv2.CV_16S if self.dtype == "uint8" else cv2.CV_32F
        return lambda: cv2.Sobel(x, depth, int(not self.vertical), int(self.vertical), dst=out)


@dataclass(frozen=True)
class Magnitude(Operation):
    @property
    def title(self) -> str:
        return "gradient magnitude"

    def ops(self) -> Ops:
        ops: Ops = []
        for axis in "xy":
            (sobel,) = Sobel(self.dtype, vertical=axis == "y").ops()
            ops += [
                sobel | {"from": "input"},
                {"op": "cast", "name": f"d{axis}", "dtype": "float32"},
                {"op": "multiply", "name": f"d{axis}2", "from": [f"d{axis}", f"d{axis}"]},
            ]
        return [
            *ops,
            {"op": "add", "from": ["dx2", "dy2"]},
            {"op": "activation", "activation": "sqrt"},
        ]

    def opencv(self, cv2: ModuleType, x: Array, out: Array) -> Callable[[], object]:
        dx, dy = np.empty_like(out), np.empty_like(out)

        def call() -> None:
            cv2.Sobel(x, cv2.CV_32F, 1, 0, dst=dx)
            cv2.Sobel(x, cv2.CV_32F, 0, 1, dst=dy)
            cv2.magnitude(dx, dy, out)

        return call


@dataclass(frozen=True)
class PyrUp(Operation):
    @property
    def title(self) -> str:
        return "pyrUp"

    def ops(self) -> Ops:
        channels, weight = self.shape[2], np.outer(_BINOMIAL, _BINOMIAL)
        is_float = self.dtype == "float32"
        op = {"op": "conv_transpose2d", "filters": channels, "groups": channels, "stride": 2}
        op |= {
            "padding": 2,
            "output_padding": 1,
            "border": "pyramid",
            "qbits": 0 if is_float else 6,
        }
        return [op | {"weight": [[(weight / 64 if is_float else weight).tolist()]] * channels}]

    def opencv(self, cv2: ModuleType, x: Array, out: Array) -> Callable[[], object]:
        return lambda: cv2.pyrUp(x, out)


def _colour_matrix(rows: Any, **fields: Any) -> Ops:
    weight = np.array(rows)[..., None, None].tolist()
    return [
        {"op": "conv2d", "filters": len(rows), "weight": weight, "weight_layout": "OIHW", **fields}
    ]


@dataclass(frozen=True)
class Grey(Operation):
    shape: Shape = (1080, 1920, 3)

    @property
    def title(self) -> str:
        return "BGR to grey"

    def ops(self) -> Ops:
        return _colour_matrix([[3735, 19235, 9798]], qbits=15)

    def opencv(self, cv2: ModuleType, x: Array, out: Array) -> Callable[[], object]:
        return lambda: cv2.cvtColor(x, cv2.COLOR_BGR2GRAY, out)


@dataclass(frozen=True)
class YCrCb(Operation):
    opencv_steps = 2  # it rounds Y before it takes the differences

    shape: Shape = (1080, 1920, 3)

    @property
    def title(self) -> str:
        return "RGB to YCrCb"

    def ops(self) -> Ops:
        luma, (red, _, blue) = np.array([0.299, 0.587, 0.114]), np.eye(3)
        return _colour_matrix(
            [luma, 0.713 * (red - luma), 0.564 * (blue - luma)], bias=[0, 128, 128]
        )

    def opencv(self, cv2: ModuleType, x: Array, out: Array) -> Callable[[], object]:
        return lambda: cv2.cvtColor(x, cv2.COLOR_RGB2YCrCb, out)


@dataclass(frozen=True)
class Demosaic(Operation):
    @property
    def title(self) -> str:
        return "bilinear demosaic"

    def ops(self) -> Ops:
        spec = Path(__file__).parents[2] / "specs" / "demosaic.yaml"
        return list(yaml.safe_load(spec.read_text())["ops"])

    def opencv(self, cv2: ModuleType, x: Array, out: Array) -> Callable[[], object]:
        return lambda: cv2.cvtColor(x, cv2.COLOR_BayerRGGB2RGB, out)

    def fault(self, contender: str, output: Array, expected: Array) -> str | None:
        """OpenCV copies the outermost pixels from their neighbours."""
        compared = np.s_[:, :] if contender == OURS else np.s_[1:-1, 1:-1]
        return super().fault(contender, output[compared], expected[compared])


def _even(shape: Shape) -> Shape:
    return shape[0] // 2 * 2, shape[1] // 2 * 2, shape[2]


def _shape(rng: Random, channels: tuple[int, ...] = (1, 1, 3)) -> Shape:
    width = round(300 * 13 ** rng.random())
    return round(width * rng.uniform(0.5, 0.8)), width, rng.choice(channels)


def _dtype(rng: Random) -> str:
    return rng.choice(("uint8", "uint8", "float32"))


_DRAWS: tuple[Callable[[Random], Operation], ...] = (
    lambda rng: Box(_dtype(rng), _shape(rng), side=round(3 * 40 ** rng.random())),
    lambda rng: Gaussian(_dtype(rng), _shape(rng), sigma=round(0.5 * 20 ** rng.random(), 1)),
    lambda rng: PyrDown(_dtype(rng), _shape(rng)),
    lambda rng: Sobel(_dtype(rng), _shape(rng), vertical=rng.random() < 0.5),
    lambda rng: Magnitude(_dtype(rng), _shape(rng)),
    lambda rng: PyrUp(_dtype(rng), _shape(rng)),
    lambda rng: rng.choice((Grey, YCrCb))("uint8", _shape(rng, (3,))),
    lambda rng: Demosaic("uint8", _even(_shape(rng, (1,)))),
)

OPENCV = BenchmarkClass(
    "opencv",
    (Goal("OpenCV's own function", (_OPENCV,), 2, 1),),
    (
        *(Box(side=side) for side in (5, 31, 101)),
        *(Gaussian(sigma=sigma) for sigma in (1, 8)),
        PyrDown(),
        Sobel(),
        Sobel(vertical=True),
        Magnitude(),
        PyrUp(shape=(540, 960, 1)),
        PyrUp(shape=(540, 960, 3)),
        Grey(),
        YCrCb(),
        Demosaic(),
    ),
    lambda rng: rng.choice(_DRAWS)(rng),
    most_threads=1,
)
