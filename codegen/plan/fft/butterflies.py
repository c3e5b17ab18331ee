"""Butterflies: the Fourier transforms of a few complex vectors, as straight-line programs.

Output k of a forward butterfly is the sum over j of input j, times twiddle j, times
exp(2 pi i j k / radix). The inverse is the same transform with the real and imaginary parts
swapped, and the twiddles after it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from typing import Literal

from .roots import root_of_unity

RADICES = (8, 5, 4, 3, 2)

Operation = Literal["load", "store", "twiddle", "add", "subtract", "multiply", "fma", "fms"]
Operand = str | float  # a vector's name, or a constant


@dataclass(frozen=True)
class Step:
    """result = operation(operands). `fma` is a * b + c, and `fms` is c - a * b."""

    operation: Operation
    result: str
    operands: tuple[Operand, ...] = ()
    leg: int = 0  # of a load, a store or a twiddle
    imaginary: bool = False


@dataclass(frozen=True)
class _Complex:
    re: str
    im: str


_Input = Callable[[], _Complex]  # loaded when it is first needed, which spares registers
_Output = Callable[[int, _Complex], None]


@cache
def butterfly(radix: int, inverse: bool) -> tuple[Step, ...]:
    program = _Program()

    def read(leg: int) -> _Input:
        def load() -> _Complex:
            value = program.fetch("load", "in", leg, swapped=inverse)
            return value if inverse else program.twiddled(value, leg)

        return load

    def write(leg: int, value: _Complex) -> None:
        value = program.twiddled(value, leg) if inverse else value
        program.steps.append(Step("store", value.re, leg=leg, imaginary=inverse))
        program.steps.append(Step("store", value.im, leg=leg, imaginary=not inverse))

    program.transform([read(leg) for leg in range(radix)], write)
    return tuple(program.steps)


class _Program:
    def __init__(self) -> None:
        self.steps: list[Step] = []

    def fetch(self, operation: Operation, name: str, leg: int, swapped: bool = False) -> _Complex:
        value = _Complex(f"{name}{leg}_re", f"{name}{leg}_im")
        self.steps.append(Step(operation, value.re, leg=leg, imaginary=swapped))
        self.steps.append(Step(operation, value.im, leg=leg, imaginary=not swapped))
        return value

    def do(self, operation: Operation, *operands: Operand) -> str:
        self.steps.append(Step(operation, f"v{len(self.steps)}", operands))
        return self.steps[-1].result

    def twiddled(self, z: _Complex, leg: int) -> _Complex:
        if not leg:
            return z
        t = self.fetch("twiddle", "twiddle", leg)
        return _Complex(
            self.do("fms", z.im, t.im, self.do("multiply", z.re, t.re)),
            self.do("fma", z.re, t.im, self.do("multiply", z.im, t.re)),
        )

    def plus(self, a: _Complex, b: _Complex, quarters: int = 0, scale: float = 1) -> _Complex:
        """a + b * scale * i^quarters"""

        def part(base: str, other: str, negative: bool) -> str:
            if scale == 1:
                return self.do("subtract" if negative else "add", base, other)
            return self.do("fms" if negative else "fma", other, scale, base)

        re, im = (b.im, b.re) if quarters % 2 else (b.re, b.im)
        return _Complex(part(a.re, re, quarters % 4 in (1, 2)), part(a.im, im, quarters % 4 > 1))

    def transform(self, inputs: list[_Input], write: _Output) -> None:
        if len(inputs) == 1:
            write(0, inputs[0]())
        elif len(inputs) % 2:
            self._by_symmetry(inputs, write)
        else:
            self._by_halves(inputs, write)

    def _by_halves(self, inputs: list[_Input], write: _Output) -> None:
        """For up to 8 inputs, whose roots are powers of i, or those times (1 + i) / sqrt(2)."""
        even: dict[int, _Complex] = {}
        self.transform(inputs[::2], even.__setitem__)

        def join(k: int, odd: _Complex) -> None:
            quarters, eighth = divmod(8 * k // len(inputs), 2)
            scale = root_of_unity(Fraction(eighth, 8)).real
            odd = self.plus(odd, odd, 1) if eighth else odd
            write(k, self.plus(even[k], odd, quarters, scale))
            write(k + len(even), self.plus(even[k], odd, quarters + 2, scale))

        self.transform(inputs[1::2], join)

    def _by_symmetry(self, inputs: list[_Input], write: _Output) -> None:
        """Inputs j and -j share a cosine, and so do outputs k and -k."""
        radix, half = len(inputs), range(1, len(inputs) // 2 + 1)
        sums, differences = {}, {}
        for j in half:
            a, b = inputs[j](), inputs[-j]()
            sums[j], differences[j] = self.plus(a, b), self.plus(a, b, 2)
        total = first = inputs[0]()
        for j in half:
            total = self.plus(total, sums[j])
        write(0, total)
        for k in half:
            roots = {j: root_of_unity(Fraction(j * k, radix)) for j in half}
            cosines, sines = first, differences[1]
            for j in half:
                cosines = self.plus(cosines, sums[j], 0, roots[j].real)
            for j in half[1:]:
                sines = self.plus(sines, differences[j], 0, roots[j].imag / roots[1].imag)
            write(k, self.plus(cosines, sines, 1, roots[1].imag))
            write(radix - k, self.plus(cosines, sines, 3, roots[1].imag))
