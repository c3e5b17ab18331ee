"""The functions that compile what they need."""

import inspect
import pickle
import re

import numpy as np
import pytest

import convgen
from convgen.one_call import calling
from convgen.ops import OPS
from convgen.spec.models import Op
from support.marks import quick_first

KINDS = [kind for kind in OPS if re.match("conv|filter|pixel_|upsample", kind)]
RNG = np.random.default_rng(0)


def whole(*shape, dtype=np.float32):
    """Their sums are exact."""
    return RNG.integers(0, 9, shape).astype(dtype)


def expected(x, layout, op, **fields):
    given = {"shape": x.shape, "layout": layout, "dtype": x.dtype}
    return convgen.reference({"input": given, "ops": [{"op": op, **fields}]}, x)


@pytest.fixture
def compiles(monkeypatch):
    """The specs that are compiled from here on."""
    specs = []
    calling._unbound.cache_clear()
    monkeypatch.setattr(calling, "_recent", {})
    monkeypatch.setattr(calling, "compile", lambda s: specs.append(s) or convgen.compile(s))
    return specs


@pytest.mark.parametrize("kind", KINDS)
def test_the_keywords_are_the_ops_fields_with_its_defaults(kind):
    """A new op or field fails here until codegen/one_call/functions.py has it."""
    assert kind in convgen.__all__
    parameters = dict(inspect.signature(getattr(convgen, kind)).parameters)
    for name in ("x", "layout", "out", "threads"):
        del parameters[name]
    for_specs = {*Op.field_names(), "quantize", "weight_scale"}  # an array does not know its scale
    assert set(parameters) == set(OPS[kind].field_names()) - for_specs
    required = {name: 1 for name, field in OPS[kind].model_fields.items() if field.is_required()}
    defaults = {name: p.default for name, p in parameters.items() if p.default is not p.empty}
    plain, spelt = (OPS[kind](**given | required | {"op": kind}) for given in ({}, defaults))
    assert dict(spelt) == dict(plain)


def test_one_kernel_serves_all_sizes_and_weights(compiles):
    for shape in [(1, 3, 5, 9), (2, 3, 8, 4)]:
        x, w, b = whole(*shape), whole(16, 3, 3, 3), whole(16)
        y = convgen.conv2d(x, w, bias=b, layout="NCHW", padding="same")
        fields = {"weight": w, "bias": b, "weight_layout": "OIHW", "padding": "same"}
        np.testing.assert_array_equal(y, expected(x, "NCHW", "conv2d", filters=16, **fields))
    assert len(compiles) == 1


def test_weights_are_packed_once_and_again_whenever_one_value_changes(monkeypatch):
    x, w, b = np.ones((1, 3, 3, 3), np.float32), whole(16, 3, 3, 3), np.zeros(16, np.float32)
    other, binds, bind = w + 1, [], convgen.Kernel.bind
    monkeypatch.setattr(convgen.Kernel, "bind", lambda k, **w: binds.append(k) or bind(k, **w))

    def total(weight):
        return convgen.conv2d(x, weight, b, layout="NCHW", padding="same")[0, :, 1, 1].sum()

    assert [total(each) for each in (w, other, w.copy(), other)] == [w.sum(), other.sum()] * 2
    assert len(binds) == 2
    for array, index in [(w, 0), (w, 1), (w, w.size - 1), (b, 3)]:
        array.flat[index] += 1
        assert total(w) == w.sum() + b.sum()


def test_only_the_latest_weights_are_kept(monkeypatch, compiles):
    monkeypatch.setattr(calling, "_MOST_KERNELS", 3)
    for value in range(9):
        assert convgen.filter2d(np.ones((1, 1), np.float32), [[value]]) == value
    assert (len(calling._recent), len(compiles)) == (3, 1)


@pytest.mark.parametrize(
    ("op", "layout", "shape", "groups", "read"),
    [
        ("conv2d", "NCHW", (3, 3, 3, 3), 1, ("OIHW", 3, (3, 3))),
        ("conv2d", "CHW", (5, 7, 3, 8), 1, ("HWIO", 8, (5, 7))),
        ("conv2d", "HWC", (3, 3, 3, 16), 1, ("HWIO", 16, (3, 3))),
        ("conv2d", "HWC", (16, 3, 5, 5), 1, ("OIHW", 16, (5, 5))),
        ("conv2d", "CHW", (6, 1, 5, 5), 3, ("OIHW", 6, (5, 5))),
        ("conv2d", "HWC", (5, 5, 3, 2), 3, ("HWIO", 6, (5, 5))),
        ("conv_transpose2d", "CHW", (3, 2, 4, 4), 3, ("IOHW", 6, (4, 4))),
        ("conv_transpose2d", "HWC", (4, 4, 8, 3), 1, ("HWOI", 8, (4, 4))),
    ],
)
def test_the_weights_shape_tells_its_layout(op, layout, shape, groups, read):
    spec = calling.spec_of(op, "float32", layout, 3, {"weight": whole(*shape)}, {"groups": groups})
    assert tuple(spec["ops"][0][k] for k in ("weight_layout", "filters", "kernel")) == read
    assert convgen.explain(spec)["ops"]


def test_a_transposed_convolution_of_a_plain_list():
    y = convgen.conv_transpose2d([[1, -2]], [[1, 10]], stride=2, activation="prelu", slope=0.5)
    np.testing.assert_array_equal(y, np.array([[1.0, 10, -1, -10]]), strict=True)


@pytest.mark.parametrize(
    ("weight", "fields"),
    quick_first(
        2,
        [
            ([1, 2, 1], {"qbits": 2, "border": "reflect"}),
            ([[300], [-300]], {"output_dtype": np.int16}),
            (np.full((3, 3), 1 / 8), {}),
            ({"gaussian": 1}, {"stride": 2, "border": "symmetric"}),
        ],
    ),
)
def test_filters_of_an_integer_image(weight, fields):
    x = whole(6, 7, dtype=np.uint8)
    wanted = expected(x, "HW", "filter2d", weight=weight, **fields)
    np.testing.assert_array_equal(convgen.filter2d(x, weight, **fields), wanted, strict=True)


def test_a_convolution_of_integers():
    x, w, b = whole(2, 5, 6, dtype=np.uint8), whole(3, 2, 1, 3, dtype=int), [-5, 0, 70]
    fields = {"qbits": 1, "output_dtype": "int16"}
    wanted = expected(x, "CHW", "conv2d", filters=3, weight=w, bias=b, **fields)
    y = convgen.conv2d(x, w, b, layout="CHW", **fields)
    np.testing.assert_array_equal(y, wanted, strict=True)


def test_shuffles_follow_pytorch_where_channels_come_first():
    x = whole(1, 8, 2, 3, dtype=np.uint8)
    y = convgen.pixel_shuffle(x, 2, layout="NCHW")
    np.testing.assert_array_equal(y, expected(x, "NCHW", "pixel_shuffle", scale=2, mode="crd"))
    out = np.empty_like(x)
    assert convgen.pixel_unshuffle(y, 2, layout="NCHW", out=out, threads=1) is out
    np.testing.assert_array_equal(out, x)
    np.testing.assert_array_equal(convgen.upsample(x[0, 0], (1, 2)), x[0, 0].repeat(2, axis=1))


@pytest.mark.parametrize(
    ("op", "layout", "weight", "fields"),
    quick_first(
        1,
        [
            ("conv1d", "NCL", (4, 2, 3), {"padding": "causal", "dilation": 2}),
            ("conv3d", "DHWC", (3, 1, 3, 2, 4), {"padding": "same", "stride": (2, 1, 1)}),
            ("conv_transpose1d", "WC", (3, 4, 2), {"stride": 2}),
            ("conv_transpose3d", "CDHW", (2, 4, 2, 3, 3), {"stride": 2}),
        ],
    ),
)
def test_convolutions_of_other_ranks(op, layout, weight, fields):
    x, w = whole(*(2 if axis in "NC" else 5 for axis in layout)), whole(*weight)
    kernel = weight[:-2] if layout.endswith("C") else weight[2:]
    wanted = expected(x, layout, op, filters=4, kernel=kernel, weight=w, **fields)
    np.testing.assert_array_equal(getattr(convgen, op)(x, w, layout=layout, **fields), wanted)


def test_a_function_of_another_rank_is_one_of_its_own():
    assert pickle.loads(pickle.dumps(convgen.conv3d)) is convgen.conv3d
    assert "OIDHW" in convgen.conv3d.__doc__
    with pytest.raises(TypeError, match=r"filter1d\(\) got an unexpected keyword"):
        convgen.filter1d([1], [1], taps=3)


@pytest.mark.thorough
def test_shuffles_of_other_ranks():
    np.testing.assert_array_equal(convgen.upsample([1, 2], 2), [1, 1, 2, 2])
    x = whole(16, 2, 3, 4, dtype=np.uint8)
    y = convgen.pixel_shuffle(x, 2, layout="CDHW")
    np.testing.assert_array_equal(y, expected(x, "CDHW", "pixel_shuffle", scale=2, mode="crd"))


X, W = whole(5, 5, 3), whole(16, 3, 3, 3)


@pytest.mark.parametrize(
    ("op", "layout", "shape", "other"),
    [
        ("conv2d", "NCHW", (3, 1, 3, 3), "HWIO"),  # without its groups
        ("conv2d", "NCHW", (16, 1, 3, 3), "HWIO"),  # for a grey image
        ("conv2d", "CHW", (1, 1, 3, 3), "HWIO"),
        ("conv2d", "HWC", (3, 3, 1, 16), "OIHW"),
        ("conv_transpose2d", "CHW", (8, 3, 3, 3), "HWOI"),  # a convolution's
    ],
)
def test_a_weight_of_the_wrong_channels_is_not_read_in_the_other_layout(op, layout, shape, other):
    arguments = op, "float32", layout, 3, {"weight": whole(*shape)}
    with pytest.raises(ValueError, match=f'not suit 3 input channels.*weight_layout="{other}"'):
        calling.spec_of(*arguments, {"groups": 1})
    assert convgen.explain(calling.spec_of(*arguments, {"groups": 1, "weight_layout": other}))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: convgen.conv2d(X, W), 'needs `layout`.*"HWC" or "CHW"'),
        (lambda: convgen.conv1d(X, W[0]), 'needs `layout`.*"NCW" or "NWC"'),
        (lambda: convgen.filter3d(X[0], [1]), r"can't take an input of shape \[5, 3\]"),
        (lambda: convgen.filter1d(X, [1], layout="HWC"), "filter1d is for signals"),
        (lambda: convgen.conv2d(X, W, layout="NCHW"), "not in the layout NCHW"),
        (lambda: convgen.conv2d(X, W, layout="HWC"), 'give weight_layout="OIHW"'),
        (lambda: convgen.conv2d(X, W, layout="CHW"), "does not suit 5 input channels"),
        (lambda: convgen.conv2d(X, W, layout="HWC", weight_layout="OHW"), "letters of OIHW"),
        (lambda: convgen.pixel_unshuffle(X[1:, 1:], 2, layout="HWC"), 'add mode="pytorch"'),
        (lambda: convgen.conv2d(X[0], [[1]], layout="XY"), "^conv2d: layout: 'XY'"),
        (lambda: convgen.conv2d(X[0], [[1]], activation="prelu"), "an array as `slope`"),
        (lambda: convgen.compile(X), "a spec is a mapping, or the path.*not ndarray"),
        (lambda: convgen.map_tiles("blur.yaml", X), "takes a kernel"),
        (lambda: convgen.conv2d(X, W, layout="HWC", filters=4), "filters=4"),
        (lambda: convgen.conv2d(X[0], [[1]], stride=0), "^conv2d: stride: must be from 1"),
        (lambda: convgen.conv2d(X[0], [[1]], activation=lambda x: x), "plain values"),
        (lambda: convgen.filter2d(X[0], [[1, 2], [3]]), "rows of different lengths"),
        (lambda: convgen.filter2d(X[0], [[1]], border="rap"), "did you mean 'wrap'"),
        (lambda: convgen.filter2d(np.ones((2, 2), int), [[1]]), r"int64.*\.astype"),
        (lambda: convgen.filter2d(np.ma.masked_equal([[1.0]], 1), [[1]]), "masked"),
        (lambda: convgen.pixel_unshuffle(X, 2, layout="HWC"), "mode: is required"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises((TypeError, ValueError, convgen.SpecError), match=message):
        call()
