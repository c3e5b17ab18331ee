"""What `explain` says of a filter that the model runs: whether NVIDIA's own code would too."""

from typing import TYPE_CHECKING

from ...expression import symbol
from .rules import last_tiles_rule

if TYPE_CHECKING:
    from . import PvaCore

_STOCK_TILE_ROWS = 128


def _has_odd_width(core: "PvaCore") -> bool | None:
    return None if core.width is None else core.width % 2 == 1


def primitive_cautions(core: "PvaCore") -> list[str]:
    """Where the model runs, but NVIDIA promises nothing of the primitive."""
    blocks, fewest = core.layout.blocks_per_tile, core.layout.block.fewest
    cautions = {
        "version 0.5.0 of the primitive wants an even width": _has_odd_width(core) is not False,
        f"its loops assume at least {fewest} blocks in a tile and this one has {blocks}": (
            blocks < fewest
        ),
    }
    return [caution for caution, holds in cautions.items() if holds]


def stock_verdict(core: "PvaCore") -> tuple[bool | None, list[str]]:
    """Whether NVIDIA's Conv2d operator, which is narrower than the primitive, would do.

    With the reasons against. None is for what depends on a size that comes with the call.
    """
    bits = 8 * core.layout.element_bytes
    signed = min(core.weights) < 0 if core.weights else core.weight_dtype.startswith("int")
    objections = {
        f"it reads its weights as uint{bits}": signed,
        f"it fixes qbits at {bits}": core.qbits != bits,
        "it takes one image": None if core.batch is None else core.batch > 1,
        "it takes one channel": core.channels > 1,
        "it needs an even width": _has_odd_width(core),
        f"its tiles of {_STOCK_TILE_ROWS} rows must not leave a last tile of two": (
            _stock_tiles_fail(core)
        ),
    }
    if certain := [text for text, holds in objections.items() if holds]:
        return False, certain
    possible = [f"{text} (the call decides)" for text, h in objections.items() if h is None]
    return None if possible else True, possible


def _stock_tiles_fail(core: "PvaCore") -> bool | None:
    rules = last_tiles_rule(symbol("height"), core.layout.size, core.border, _STOCK_TILE_ROWS)
    # A kernel whose own tiles divide the operator's refuses those heights itself.
    if not rules or _STOCK_TILE_ROWS % core.layout.tile[0] == 0:
        return False
    return None if core.height is None else not rules[0].holds({"height": core.height})
