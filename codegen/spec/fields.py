"""The kinds of value in a spec: each one's parser, and its JSON Schema beside it.

Pydantic's own unions and tuples would report one mistake once for each branch and item, and are
slower to build, which every start pays for.
"""

import copy
import math
import re
import reprlib
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, get_args

import numpy as np
from pydantic import Field
from pydantic_core import CoreSchema, core_schema

from ..runtime import axes
from . import limits
from .origin import suggestion
from .reading import scalar

Schema = dict[str, Any]
Pair = tuple[int, int]
Sides = tuple[int, ...]  # one for each spatial axis

shown = reprlib.repr


def any_of(*schemas: Schema) -> Schema:
    return {"anyOf": list(schemas)}


def array_of(items: Schema, length: int | None = None) -> Schema:
    return {"type": "array", "items": items, "minItems": length or 1} | (
        {"maxItems": length} if length else {}
    )


def _text(pattern: str) -> Schema:
    return {"type": "string", "pattern": f"^(?:{pattern})$"}


class Kind:
    """Annotates a field with a parser and with the schema of what the parser takes."""

    def __init__(self, parse: Callable[[Any], Any], schema: Schema) -> None:
        self.parse = parse
        self.schema = schema

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(self.parse)

    def __get_pydantic_json_schema__(self, source: Any, handler: Any) -> Schema:
        return copy.deepcopy(self.schema)


class RankedKind(Kind):
    """Its parser also takes the rank of the spec's tensors, which is the validation's context."""

    def __init__(self, parse: Callable[[Any, int], Any], schema: Schema) -> None:
        super().__init__(lambda value: parse(value, 2), schema)
        self.parse_for = parse

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> CoreSchema:
        def parse(value: Any, info: core_schema.ValidationInfo) -> Any:
            return self.parse_for(value, info.context) if info.context else self.parse(value)

        return core_schema.with_info_plain_validator_function(parse)


def on_each_axis(default: int) -> Any:
    """The default of a field that has a value for each axis."""
    return Field(default, validate_default=True)


def choice(*words: str, synonyms: Mapping[str, str] | None = None) -> Kind:
    """One of some words, in any case."""
    spellings = {word: word for word in words} | dict(synonyms or {})
    meanings = {spelling.lower(): word for spelling, word in spellings.items()}

    def parse(value: Any) -> str:
        if isinstance(value, str) and value.lower() in meanings:
            return meanings[value.lower()]
        remedy = suggestion(value if isinstance(value, str) else "", spellings)
        raise ValueError(f"{shown(value)} is not known; {remedy}")

    # Editors complete from the enum. Schema patterns have no flag for ignoring case.
    any_case = re.sub(
        "[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", "|".join(meanings)
    )
    return Kind(parse, any_of({"enum": list(spellings)}, _text(any_case)))


class Words:
    """Annotates a Literal, whose words are then a `choice`."""

    def __init__(self, **synonyms: str) -> None:
        self._synonyms = synonyms

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> CoreSchema:
        kind = choice(*get_args(source), synonyms=self._synonyms)
        return handler.generate_schema(Annotated[str, kind])  # type: ignore[no-any-return]


def _unquoted(value: Any) -> Any:
    return scalar(value.strip()) if isinstance(value, str) else value


def integer(least: int, most: int = limits.FIELD_VALUE) -> Kind:
    def parse(value: Any) -> int:
        number = _unquoted(value)
        if type(number) is float and number.is_integer():
            number = int(number)
        if type(number) is not int:
            raise ValueError(f"expected a whole number, not {shown(value)}")
        if not least <= number <= most:
            raise ValueError(f"must be from {least} to {most:,}, not {shown(value)}")
        return number

    return Kind(
        parse, any_of({"type": "integer", "minimum": least, "maximum": most}, _text("[0-9]+"))
    )


def for_each_axis(value: Any, rank: int, what: str = "number") -> list[Any]:
    """From one value for all axes, or a list of them."""
    sides = value if isinstance(value, list) else [value]
    if len(sides) not in (1, rank):
        each = f" or [{', '.join(axes.NAMES[rank])}]" if rank > 1 else ""
        raise ValueError(f"expected one {what}{each}, not {shown(value)}")
    return sides * (rank // len(sides))


def per_axis(side: Kind) -> RankedKind:
    def parse(value: Any, rank: int) -> tuple[Any, ...]:
        sides = re.split("[xX\u00d7]", value) if isinstance(value, str) else value
        return tuple(map(side.parse, for_each_axis(sides, rank)))

    listed = array_of(side.schema) | {"maxItems": 3}
    return RankedKind(parse, any_of(side.schema, listed, _text("[0-9]+( *[xX\u00d7] *[0-9]+)+")))


def _real(value: Any) -> float:
    """A number, or a fraction such as 1/9."""
    if type(value) is float:
        return value
    terms = [_unquoted(term) for term in value.split("/")] if isinstance(value, str) else [value]
    if len(terms) > 2 or any(type(term) not in (int, float) for term in terms) or 0 in terms[1:]:
        raise ValueError(f"expected a number, not {shown(value)}")
    try:
        return float(terms[0] / math.prod(terms[1:]))
    except OverflowError:
        raise ValueError("the number is too large") from None


def _finite(value: Any) -> float:
    if not math.isfinite(number := _real(value)):
        raise ValueError(f"must be finite, not {number}")
    return number


def _numbers(value: Any) -> Any:
    if not isinstance(value, list):
        return _finite(value)
    # Aliases are one object many times over, and are parsed once.
    distinct = {id(item): item for item in value}
    parsed = {key: _numbers(item) for key, item in distinct.items()}
    return [parsed[id(item)] for item in value]


_SWITCH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def _weight_source(value: Any) -> Any:
    """True for a weight that is data, False for none, or else the listed numbers."""
    if isinstance(value, bool | str) and str(value).lower() in _SWITCH:
        return _SWITCH[str(value).lower()]
    if isinstance(value, dict) or (isinstance(value, str) and value[:1].isalpha()):
        raise ValueError(
            f"expected numbers, or true for those of the `weights` file, not {shown(value)}"
        )
    return _numbers(value)


def _interval(bound: Callable[[Any], float], value: Any) -> tuple[float, float]:
    if not isinstance(value, list) or len(value) != 2:
        raise ValueError(f"expected [low, high], not {shown(value)}")
    low, high = map(bound, value)
    if not (low <= high and low < math.inf and high > -math.inf):
        raise ValueError(f"expected [low, high] in that order, not {shown(value)}")
    return low, high


def _value_range(value: Any) -> tuple[float, float] | None:
    if isinstance(value, str):
        if value.lower() == "unknown":
            return None
        raise ValueError(f"expected [black, white] or unknown, not {shown(value)}")
    black, white = _interval(_finite, value)
    if black == white:
        raise ValueError("black and white must differ, as in [0, 1]")
    return black, white


_NUMBER = any_of({"type": "number"}, _text(r"[-+]?[0-9.][-+0-9.eE /]*"))
_NUMBERS = any_of(_NUMBER, array_of(any_of(_NUMBER, {"type": "array"})))
_AMOUNT = integer(0)
_PADDING_WORD = choice("valid", "same", "same_lower", "causal", synonyms={"same_upper": "same"})
_MARGIN_FORMS = {
    1: " or [before, after]",
    2: ", [height, width] or [[top, bottom], [left, right]]",
    3: ", [depth, height, width] or [[front, back], [top, bottom], [left, right]]",
}


def _margins(value: Any, rank: int, words: str = "") -> tuple[Pair, ...]:
    listed = value if isinstance(value, list) else [value] * rank
    if rank == 1 and len(listed) == 2 and not any(isinstance(each, list) for each in listed):
        listed = [listed]
    sides = [axis if isinstance(axis, list) else [axis, axis] for axis in listed]
    if [len(pair) for pair in sides] != [2] * rank:
        raise ValueError(f"expected {words}one number{_MARGIN_FORMS[rank]}, not {shown(value)}")
    return tuple((_AMOUNT.parse(before), _AMOUNT.parse(after)) for before, after in sides)


def _padding(value: Any, rank: int) -> str | tuple[Pair, ...]:
    if isinstance(value, str) and not value[:1].isdigit():
        word: str = _PADDING_WORD.parse(value)
        if word == "causal" and rank > 1:
            raise ValueError("causal is for one axis; give the amounts before and after in numbers")
        return _margins(0, rank) if word == "valid" else word
    return _margins(value, rank, "valid, same, same_lower, " + "causal, " * (rank == 1))


NUMBER = Kind(_finite, _NUMBER)
NUMBER_LISTS = Kind(_numbers, _NUMBERS)
WEIGHT_SOURCE = Kind(_weight_source, any_of({"type": "boolean"}, choice(*_SWITCH).schema, _NUMBERS))
BOUNDS = Kind(lambda bounds: _interval(_real, bounds), array_of(_NUMBER, 2))
_NAME = f"[A-Za-z0-9_./-]{{1,{limits.NAME_LENGTH}}}"


def op_name(value: Any) -> str:
    if isinstance(value, list | dict):
        raise ValueError(f"expected just a name, not {shown(value)}")
    if type(value) not in (str, int) or not re.fullmatch(_NAME, str(value)):
        raise ValueError(
            f"{shown(value)} can't name an op; use up to {limits.NAME_LENGTH} ASCII letters, "
            "digits and _ . - /"
        )
    return str(value)


def op_names(value: Any) -> tuple[str, ...]:
    if value == [] or isinstance(value, dict) or (isinstance(value, str) and "," in value):
        raise ValueError(f"expected a name, or a list of them, as in [a, b], not {shown(value)}")
    return tuple(map(op_name, value if isinstance(value, list) else [value]))


_SIZE = integer(-1, limits.TENSOR_ELEMENTS)
_EXTENT_NAME = "[A-Za-z_][A-Za-z0-9_]{0,63}"


def _extent(value: Any) -> int | str | None:
    if value in (None, "None", "none"):
        return None
    if isinstance(value, str) and re.fullmatch(_EXTENT_NAME, value):
        return value
    if isinstance(_unquoted(value), str):
        raise ValueError(f"{shown(value)} is not a size; write a number, or a name such as H")
    size: int = _SIZE.parse(value)
    return None if size == -1 else size


def _shape(value: Any) -> tuple[int | str | None, ...]:
    if not isinstance(value, list) or not 1 <= len(value) <= 5:
        raise ValueError(f"expected one to five sizes, as in [1, 3, H, W], not {shown(value)}")
    return tuple(map(_extent, value))


_SIZED_DTYPES = [f"{kind}{bits}" for kind in ("uint", "int") for bits in (8, 16, 32, 64)]
_SIZED_DTYPES += ["float16", "float32", "float64"]
_DTYPE = choice(
    *_SIZED_DTYPES,
    "bool",
    "complex64",
    synonyms={re.sub("(?<=.)[a-z]", "", name): name for name in _SIZED_DTYPES}
    | {f"s{bits}": f"int{bits}" for bits in (8, 16, 32, 64)}
    | {"half": "float16", "single": "float32", "double": "float64"},
)
_OP_NAME = any_of(_text(_NAME), {"type": "number"})
_AXIS_MARGINS = any_of(_AMOUNT.schema, array_of(_AMOUNT.schema, 2))
_MARGINS = any_of(_AMOUNT.schema, array_of(_AXIS_MARGINS) | {"maxItems": 3})
_PADDING = any_of(_PADDING_WORD.schema, _MARGINS)
_SHAPE = array_of(any_of(_SIZE.schema, _text(_EXTENT_NAME), {"type": "null"}))


def _scale(value: Any) -> float:
    """As a float32, which is what quantisers compute with."""
    if not 1 / limits.SCALE <= (scale := _finite(value)) <= limits.SCALE:
        raise ValueError(f"must be from {1 / limits.SCALE:g} to {limits.SCALE:g}, not {scale:g}")
    return float(np.float32(scale))


def _letters(layouts: Sequence[str]) -> Kind:
    """L may stand for the W of one axis."""
    signals = {word.replace("W", "L"): word for word in layouts if "H" not in word}
    known = choice(*layouts, synonyms=signals)

    def parse(value: Any) -> Any:
        try:
            return known.parse(value)
        except ValueError:
            # The nearest spelling would often be another order of the axes, or another rank.
            alike = [word for word in layouts if len(word) == len(str(value))] or layouts
            remedy = f"choose from {', '.join(alike)}"
            if "N" in (word := str(value).upper()) and f"{word}C" in (*layouts, *signals):
                remedy = f"a batch needs channels too, so write {word}C and end the shape with 1"
            raise ValueError(f"{shown(value)} is not known; {remedy}") from None

    return Kind(parse, known.schema)


def weight_layout(value: Any, rank: int) -> str:
    letters = "OI" + axes.LETTERS[rank]
    word = str(value).upper().replace("L", "W" if rank == 1 else "L")
    if sorted(word) != sorted(letters):
        raise ValueError(
            f"expected the letters of {letters} in some order, such as {letters[2:]}IO, "
            f"not {shown(value)}"
        )
    return word


Number = Annotated[float, NUMBER]
Scale = Annotated[float, Kind(_scale, _NUMBER)]
Fill = Annotated[float, Kind(_real, _NUMBER)]  # infinity and NaN too
Count = Annotated[int, integer(1, limits.CHANNELS)]
Steps = Annotated[Sides, per_axis(integer(1))]
Amounts = Annotated[Sides, per_axis(_AMOUNT)]
KernelSize = Annotated[Sides, per_axis(integer(1, limits.KERNEL_SIDE))]
Padding = Annotated[
    Literal["same", "same_lower", "causal"] | tuple[Pair, ...], RankedKind(_padding, _PADDING)
]
Margins = Annotated[tuple[Pair, ...], RankedKind(_margins, _MARGINS)]
_Borders = Literal["constant", "replicate", "reflect", "symmetric", "wrap"]
_BORDER_WORDS = Words(
    zeros="constant", edge="replicate", circular="wrap", mirror="reflect", nearest="replicate"
)
Border = Annotated[_Borders, _BORDER_WORDS]
TransposedBorder = Annotated[Literal[_Borders, "pyramid"], _BORDER_WORDS]
LAYOUTS = [
    form.format(axes.LETTERS[rank])
    for rank in (2, 1, 3)
    for form in ("NC{}", "N{}C", "C{}", "{}C", "{}")
]
LAYOUT = _letters(LAYOUTS)
Layout = Annotated[str, LAYOUT]
Algorithm = Annotated[Literal["auto", "direct", "im2col", "winograd", "fft"], Words()]
FilterAlgorithm = Annotated[Literal["auto", "direct", "fft"], Words()]
Dtype = Annotated[str, _DTYPE]
WeightSource = Annotated[Any, WEIGHT_SOURCE]
WeightLayout = Annotated[str, RankedKind(weight_layout, _text("[OIDHWLoidhwl]{3,5}"))]
OpName = Annotated[str, Kind(op_name, _OP_NAME)]
OpNames = Annotated[tuple[str, ...], Kind(op_names, any_of(_OP_NAME, array_of(_OP_NAME)))]
Shape = Annotated[tuple[int | str | None, ...], Kind(_shape, _SHAPE | {"maxItems": 5})]
ValueRange = Annotated[
    tuple[float, float] | None,
    Kind(_value_range, any_of(array_of(_NUMBER, 2), choice("unknown").schema)),
]
