"""A fixed-point filter in Halide, scheduled by hand."""

import os

import halide as hl
import numpy as np

from ..case import Array, Runner, Settings

_LANES = 64
_STRIP_ROWS = 64
_ABOVE_AVX2: tuple[str, ...] = (
    "AVX512",
    "AVX512_Skylake",
    "AVX512_Cannonlake",
    "AVX512_SapphireRapids",
)
_ABOVE_AVX2 += ("AVX512_KNL", "AVX512_Zen4", "AVX512_Zen5", "AVXVNNI")


def prepare(image: Array, weights: Array, qbits: int, settings: Settings) -> Runner:
    """Taps are constants and sums as narrow as they allow. Strips of rows run in parallel, and the
    replicated border is added once a row. `image` is HWC, which is filtered as rows of elements."""
    height, width, channels = image.shape
    source = hl.Buffer(image.reshape(height, -1))
    out = np.empty_like(image)
    target = hl.Buffer(out.reshape(height, -1))
    x, y, strip = hl.Var("x"), hl.Var("y"), hl.Var("strip")

    padded, result = hl.Func("padded"), hl.Func("result")
    # Without `likely` on the bounds themselves, Halide gathers the whole row.
    channel, last = x % channels, (width - 1) * channels
    inside = hl.clamp(hl.likely(x), 0, width * channels - 1)
    if channels > 1:
        inside = hl.select(x < 0, channel, x >= width * channels, last + channel, hl.likely(inside))
    padded[x, y] = source[inside, hl.clamp(y, 0, height - 1)]

    pixels, rounding = np.iinfo(image.dtype), 1 << qbits >> 1
    products = np.stack([weights * pixels.min, weights * pixels.max])
    low, high = products.min(axis=0).sum(), products.max(axis=0).sum() + rounding
    bits = next(b for b in (16, 32, 64) if (high if low == 0 else 2 * max(high, -low)) < 1 << b)
    wide = hl.UInt(bits) if low == 0 else hl.Int(bits)
    total = hl.cast(wide, rounding)
    for (row, column), weight in np.ndenumerate(weights):
        if weight:
            dx, dy = column - weights.shape[1] // 2, row - weights.shape[0] // 2
            total += hl.cast(wide, padded[x + dx * channels, y + dy]) * int(weight)
    result[x, y] = hl.saturating_cast(source.type(), total >> qbits)

    result.split(y, strip, y, min(_STRIP_ROWS, height)).vectorize(x, _LANES)
    padded.store_at(result, strip).compute_at(result, y).align_storage(x, _LANES)
    padded.vectorize(x, _LANES, hl.TailStrategy.RoundUp)
    if settings.threads > 1:
        os.environ["HL_NUM_THREADS"] = str(settings.threads)
        result.parallel(strip)
    machine = hl.get_jit_target_from_environment()
    for feature in _ABOVE_AVX2 if settings.target == "avx2" else ():
        machine = machine.without_feature(getattr(hl.TargetFeature, feature))
    compiled = result.compile_to_callable([], machine)

    def call() -> Array:
        compiled(target)
        return out

    return Runner(call, call)
