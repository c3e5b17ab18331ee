from fractions import Fraction

import mpmath
import pytest

import convgen
from convgen.plan.fft.roots import root_of_unity
from support.filters import filter_spec


def conv_spec(channels, size=256, dtype="float32", **op):
    return {
        "input": {"shape": [channels, size, size], "layout": "CHW", "dtype": dtype},
        "ops": [{"op": "conv2d", "filters": channels, "padding": "same", **op}],
    }


def stage(spec, target="avx2"):
    return convgen.explain(spec, target=target)["stages"][0]


@pytest.mark.parametrize("turns", [Fraction(n, 360) for n in (0, 1, 45, 90, 179, 200, 359)])
def test_twiddles_are_correctly_rounded(turns):
    with mpmath.workprec(200):
        exact = mpmath.expjpi(mpmath.mpf(2 * turns.numerator) / turns.denominator)
    assert root_of_unity(turns) == complex(exact)


@pytest.mark.parametrize("target", ["avx2", "avx512", "neon"])
@pytest.mark.parametrize(
    ("spec", "by_fft"),
    [
        (filter_spec("float32", {"kernel": 7}), False),
        (filter_spec("float32", {"kernel": 31}), True),
        (filter_spec("float32", {"kernel": 31, "algorithm": "direct"}), False),
        (filter_spec("float32", {"weight": {"gaussian": 3}}), False),
        (filter_spec("float32", {"weight": {"gaussian": 60}}), True),
        (filter_spec("float32", {"weight": {"gaussian": 250}}), False),  # for its memory
        (filter_spec("uint8", {"kernel": 9}), False),
        (filter_spec("uint8", {"kernel": 101}), True),
        (conv_spec(32, groups=32, kernel=7), False),
        (conv_spec(32, groups=32, kernel=31), True),
        (conv_spec(8, kernel=15), True),
        (conv_spec(3, kernel=7, filters=64, stride=2), False),
        (conv_spec(1, kernel=15, dilation=30), False),
        (conv_spec(512, kernel=9), False),  # its spectra would take gigabytes
    ],
)
def test_auto_takes_it_for_large_dense_kernels(spec, by_fft, target):
    assert (stage(spec, target)["algorithm"] == "fft") == by_fft


def test_explain_shows_the_integers_that_stand_for_fractions():
    shown = stage(filter_spec("uint8", {"weight": [[0.25, 0.75]], "algorithm": "fft"}))
    assert [weight / 2 ** shown["qbits"] for weight in shown["weights"][0]] == [0.25, 0.75]
    assert shown["error_steps"] <= 0.5


def test_ops_after_an_integer_filter_see_its_rounded_result():
    ops = {"kernel": 31, "algorithm": "fft"}, {"op": "cast", "dtype": "float32"}
    assert len(stage(filter_spec("uint8", *ops))["ops"]) == 1


def test_working_memory_does_not_grow_with_the_image():
    sizes = (stage(conv_spec(1, size, kernel=63))["scratch_bytes"] for size in (2_000, 60_000))
    assert max(sizes) < 8 << 20


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (conv_spec(1, op="conv_transpose2d", kernel=9, stride=2, algorithm="fft"), "stride of 1"),
        (conv_spec(1, dtype="uint8", kernel=9, algorithm="fft"), "needs floats"),
        (conv_spec(1, kernel=9, dilation=600, algorithm="fft"), "at most 4,095"),
        (conv_spec(1, kernel=256, algorithm="direct"), "over 255"),
        (conv_spec(1, dtype="uint8", kernel=256), "over 255"),
        (filter_spec("uint8", {"kernel": 3, "algorithm": "fft"}, backend="pva"), "PVA has no fft"),
    ],
)
def test_what_it_cannot_do_is_refused(spec, message):
    with pytest.raises(convgen.SpecError, match=message):
        convgen.explain(spec)
