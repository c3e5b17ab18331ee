"""Makes the ONNX nodes of one ATen op after another, and those that compute sizes."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import onnx_ir as ir
import torch
from torch import fx

from .memory import dtype_of
from .nodes import expression, op_of, value_of

# By the names of SymPy's classes and PyTorch's.
_ARITHMETIC = {
    "Add": "Add",
    "Mul": "Mul",
    "Max": "Max",
    "Min": "Min",
    "CleanDiv": "Div",
    "Mod": "Mod",
    "PythonMod": "Mod",
}
_ROUNDINGS = ("FloorToInt", "CeilToInt", "TruncToInt")


class Unsupported(Exception):
    pass


class Builder:
    node: fx.Node  # the one that is being translated

    def __init__(self, ndim: int) -> None:
        self.ndim = ndim  # of the kernel's tensors
        self.nodes: list[ir.Node] = []
        self.constants: list[ir.Value] = []
        self._images: list[tuple[ir.Value, Sequence[Any]]] = []  # with their shapes

    @property
    def shape(self) -> Sequence[Any]:
        """Of the node's result."""
        return tuple(value_of(self.node).shape)

    @property
    def source_shape(self) -> Sequence[Any]:
        return tuple(value_of(self.node.all_input_nodes[0]).shape)

    def each_axis(self, values: Sequence[int]) -> list[int]:
        """A setting of an op such as conv2d, which may give one value for all its axes."""
        rank = int(op_of(self.node)[-2])
        if len(self.shape) != rank + 2:
            raise Unsupported("what it reads has no batch")
        return list(values) * (rank // len(values))

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtype_of(value_of(self.node))

    def __call__(self, op: str, *inputs: Any, **attributes: Any) -> ir.Value:
        """An input may also be None, a tensor or a number."""
        if any(isinstance(each, torch.SymInt) for each in _flat(attributes.values())):
            raise Unsupported("one of its settings is dynamic")
        values = [x if x is None or isinstance(x, ir.Value) else self._operand(x) for x in inputs]
        name = f"{self.node.name}:{len(self.nodes)}"
        given = {
            key: list(v) if isinstance(v, list | tuple) else v for key, v in attributes.items()
        }
        self.nodes.append(ir.node(op, values, given, name=name))
        (output,) = self.nodes[-1].outputs
        output.name = name
        return output

    def constant(self, values: Any, dtype: Any) -> ir.Value:
        name, array = f"constant:{len(self.constants)}", np.array(values, dtype, order="C")
        tensor = ir.tensor(array, name=name)
        kind = ir.TensorType(tensor.dtype)
        self.constants.append(
            ir.Value(name=name, const_value=tensor, shape=ir.Shape(array.shape), type=kind)
        )
        return self.constants[-1]

    def remember(self, value: Any, fake: Any) -> None:
        """So that later nodes can ask for its sizes."""
        if isinstance(fake, torch.Tensor) and fake.ndim == self.ndim:
            self._images.append((value, list(map(expression, fake.shape))))

    def sizes(self, sizes: Sequence[Any], axes: Sequence[int] | None = None) -> ir.Value:
        """A vector of whole numbers that may be symbolic. `axes` are what they are for."""
        wanted = list(map(expression, sizes))
        if all(each.is_number for each in wanted):
            return self.constant(list(map(int, wanted)), np.int64)
        return self("Concat", *map(self._size, wanted, axes or range(-len(wanted), 0)), axis=0)

    def _size(self, wanted: Any, axis: int) -> ir.Value:
        if wanted.is_Integer:
            return self.constant([int(wanted)], np.int64)
        # A square example gives its height and its width one symbol, so the own axis comes first.
        for own in sorted(range(self.ndim), key=lambda each: each != axis % self.ndim):
            for image, shape in self._images:
                if (excess := wanted - shape[own]).is_Integer:
                    size = self("Gather", self("Shape", image), self.sizes([own]))
                    return self("Add", size, self._size(excess, axis)) if excess else size
        kind, operands = type(wanted).__name__, wanted.args
        if kind in _ROUNDINGS and type(operands[0]).__name__ == "IntTrueDiv":
            operands = operands[0].args
        elif kind not in (*_ARITHMETIC, "FloorDiv"):
            raise Unsupported("its size does not follow from the sizes of its inputs")
        sizes = [self._size(each, axis) for each in operands]
        if kind in _ARITHMETIC:
            return reduce(partial(self, _ARITHMETIC[kind]), sizes)
        return self._quotient(kind, *sizes)

    def _quotient(self, rounding: str, a: ir.Value, b: ir.Value) -> ir.Value:
        """ONNX's Div rounds towards zero, and Python's down, on which `-(-h // 8)` relies."""
        if rounding == "CeilToInt":
            return self("Neg", self._quotient("FloorDiv", self("Neg", a), b))
        return self("Div", a if rounding == "TruncToInt" else self("Sub", a, self("Mod", a, b)), b)

    def _operand(self, value: Any) -> ir.Value:
        if isinstance(value, torch.Tensor):
            value = value.detach().to(value_of(self.node).dtype, copy=True).numpy()  # see memory.py
        elif not isinstance(value, int | float):
            raise Unsupported("it computes with a number that is dynamic")
        with np.errstate(over="ignore"):
            return self.constant(value, self.dtype)


def _flat(values: Any) -> list[Any]:
    return [
        each for value in values for each in (value if isinstance(value, list | tuple) else [value])
    ]
