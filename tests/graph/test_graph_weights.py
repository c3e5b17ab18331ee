"""Users' arrays, from a file or from bind, become what the C expects."""

import itertools
import struct

import numpy as np
import pytest

from convgen.errors import SpecError
from convgen.graph import load_weights, resolve
from convgen.ops import load
from convgen.runtime.weights import Weight, WeightError, accept, canonical, struct_bytes


def graph_of(channels=3, file=None, **fields):
    op = {"op": "conv2d", "name": "c.1", "filters": 4, "kernel": [2, 5]} | fields
    given = {"shape": [channels, 9, 9], "layout": "CHW"}
    return resolve(load({"input": given, "weights": file, "ops": [op]}))


def counting(weight):
    return np.arange(np.prod(weight.shape)).reshape(weight.shape)


@pytest.mark.parametrize(
    ("op", "order"), [("conv2d", (2, 3, 1, 0)), ("conv_transpose2d", (2, 3, 1, 0))]
)
def test_the_shape_tells_pytorch_from_tensorflow(op, order):
    (weight,) = graph_of(channels=6, op=op, groups=2).weights
    for given in (counting(weight), counting(weight).transpose(order)):
        np.testing.assert_array_equal(canonical(weight, given), counting(weight))


def test_every_stated_layout():
    for layout in map("".join, itertools.permutations("OIHW")):
        (weight,) = graph_of(filters=3, kernel=3, weight_layout=layout).weights
        given = np.einsum(f"OIHW->{layout}", counting(weight))
        np.testing.assert_array_equal(canonical(weight, given), counting(weight))


def test_a_shape_that_fits_both_needs_the_field_unless_they_agree():
    with pytest.raises(WeightError, match="weight_layout: OIHW` or `weight_layout: HWIO"):
        canonical(graph_of(filters=3, kernel=3).weights[0], np.ones((3, 3, 3, 3)))
    assert canonical(graph_of(1, filters=1, kernel=1).weights[0], [[[[7]]]]).item() == 7


def test_tensorflow_depthwise():
    (weight,) = graph_of(filters=6, groups=3).weights
    given = np.random.default_rng(0).integers(99, size=(2, 5, 3, 2))
    for channel, multiple in np.ndindex(3, 2):
        filters = canonical(weight, given)[channel * 2 + multiple, 0]
        np.testing.assert_array_equal(filters, given[:, :, channel, multiple])


def test_scalars_are_broadcast_and_arrays_are_copied():
    _, bias, slope = graph_of(bias=True, activation="prelu").weights
    for given in (0.5, [0.5], np.full((4, 1, 1), 0.5)):
        assert canonical(slope, given).tolist() == [0.5] * 4
    given = np.zeros(4, np.float32)
    assert not np.shares_memory(canonical(bias, given), given)
    with pytest.raises(WeightError, match="one value for each channel"):
        canonical(bias, [0.5])


@pytest.mark.parametrize(
    ("dtype", "given", "message"),
    [
        ("int8", [1, 128], "holds 128, outside int8's range of -128 to 127"),
        ("uint8", [1, -1], "holds -1"),
        ("uint8", [1, 0.5], "holds fractions"),
        ("float32", [1, 1e300], "outside float32's range"),
        ("float32", [1, np.nan], "must be finite"),
        ("float32", [1, 1j], "real numbers"),
        ("float32", ["1", "2"], "real numbers"),
        ("float32", None, "real numbers"),
        ("float32", [[1], [2]], r"has shape \[2, 1\]; expected \[1, 2\]"),
    ],
)
def test_bad_values(dtype, given, message):
    with pytest.raises(WeightError, match=message):
        canonical(Weight("f.weight", (1, 2), dtype, axes="HW"), given)


def test_names():
    weights, good = graph_of().weights, np.ones((4, 3, 2, 5))
    for given in ({"weight": good}, {"c.1.weight": good, "other.weight": "never read"}):
        assert list(accept(weights, ["c.1"], given)) == ["c.1.weight"]
    for given, message in (
        ({"c.1.weight": good, "c.1.bias": 1}, "c.1.bias is not used.*bias: true"),
        ({"c.1.weight": good, "weight": good}, "given twice"),
        ({"c1.weight": good}, "none of c1.weight is used: the kernel takes c.1.weight"),
    ):
        with pytest.raises(WeightError, match=message):
            accept(weights, ["c.1"], given)


def test_the_struct_is_laid_out_as_in_c():
    weights = [Weight("a", (3,), "int8"), Weight("b", (1,), "float64"), Weight("c", (1,), "int16")]
    arrays = accept(weights, [], {"a": [1, 2, 3], "b": 4, "c": 5})
    assert struct_bytes(weights, arrays) == struct.pack("3bdh0d", 1, 2, 3, 4, 5)
    with pytest.raises(WeightError, match="missing weights: b, c"):
        struct_bytes(weights, {"a": arrays["a"]})


def test_a_bare_affine_takes_data_and_defaults_to_no_change():
    weights = resolve(load({"input": {"shape": [2, 2]}, "ops": [{"op": "affine"}]})).weights
    assert struct_bytes(weights, accept(weights, [], {"bias": 3})) == struct.pack("2f", 1, 3)


def test_the_file_is_relative_to_the_spec(tmp_path):
    np.savez_compressed(tmp_path / "w.npz", **{"op0.weight": np.full((1, 1), 3, ">i8")})
    spec = "{input: {shape: [2, 2]}, weights: w.npz, ops: [{op: filter2d, kernel: 1}]}"
    (tmp_path / "s.yaml").write_text(spec)
    array = load_weights(resolve(load(tmp_path / "s.yaml")))["op0.weight"]
    assert (array.dtype, array.tolist()) == (np.float32, [[3]])


def test_bad_files(tmp_path):
    path = tmp_path / "w.npz"

    def refused(message):
        with pytest.raises(SpecError, match=message):
            load_weights(graph_of(file=path))

    refused("can't read")
    np.savez(path, weight=np.ones(3))
    refused(r"w.npz: c.1.weight has shape \[3\]; expected \[4, 3, 2, 5\] \(OIHW\) or")
    path.write_bytes(path.read_bytes()[:-30])
    refused("not a sound .npz")
    np.savez(path, weight=np.array([{}]))
    refused("not a sound .npz")
