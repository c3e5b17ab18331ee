import pickle
import tracemalloc

import numpy as np
import pytest

import convgen
from support.specs import BLUR, SCALE, saved

X = np.arange(48, dtype=np.float32).reshape(2, 2, 3, 4)
Y = X * np.float32([2, 3])[:, None, None]


@pytest.fixture
def kernel():
    """It has seen X's shape, so later calls try the quick way first."""
    kernel = convgen.compile(SCALE).bind(weight=[2, 3])
    kernel(X)
    return kernel


def misaligned(array):
    copy = np.ndarray(array.shape, array.dtype, bytearray(array.nbytes + 1), 1)
    copy[...] = array
    return copy


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


@pytest.mark.parametrize(
    "x",
    [
        X,
        X.repeat(2, axis=3)[..., ::2],
        X[::-1].copy()[::-1],
        np.asfortranarray(X),
        read_only(X),
        X.astype(">f4"),
        misaligned(X),
        np.pad(X, 1)[1:-1, 1:-1, 1:-1, 1:-1],
        X[:, :, ::-1].copy()[:, :, ::-1],
        X.astype(np.uint8),
        X.astype(np.float16),
        X.tolist(),
        X.astype(int).tolist(),
        memoryview(X),
        X.view(np.recarray),
    ],
)
def test_any_input_that_casts_safely(kernel, x):
    np.testing.assert_array_equal(kernel(x), Y, strict=True)


def test_fit_arrays_are_not_copied_and_large_outputs_are_aligned(kernel):
    x = read_only(np.ones((1, 2, 500, 500), np.float32))
    out = np.empty_like(x)
    tracemalloc.start()
    assert kernel(x, out) is out and kernel(x, out=out) is out
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 4
    assert all(y.ctypes.data % 64 == 0 for y in [kernel(x) for _ in range(4)])


@pytest.mark.parametrize(
    ("x", "error", "message"),
    [
        (X.astype(np.float64), TypeError, "expected an input of float32; this float64"),
        (X.astype(np.int32), TypeError, "expected an input of float32"),
        ("photo.png", TypeError, "expected an array of float32, not str"),
        (None, TypeError, "not NoneType"),
        ([[[[1e300]], [[0]]]], ValueError, "float32 can hold, not 1e"),
        (X[0], ValueError, r"\[N, 2, H, W\] \(NCHW\), and can't take \[2, 3, 4\].*4 axes"),
        (X[:, :1], ValueError, "channels must be 2"),
        (X[:, :, :0], ValueError, "height must be at least 1"),
    ],
)
def test_unfit_inputs(kernel, x, error, message):
    with pytest.raises(error, match=message):
        kernel(x)


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (Y.tolist(), "NumPy array"),
        (Y.astype(np.int32), "dtype float32"),
        (Y.astype(">f4"), "dtype float32"),
        (Y.reshape(2, 2, 4, 3), r"shape \[2, 2, 3, 4\]"),
        (read_only(Y), "writable"),
        (np.asfortranarray(Y), "C-contiguous"),
        (misaligned(Y), "aligned"),
        (np.zeros((2, 2, 4, 5), np.float32)[:, :, :3, :4], "padding after each row"),
        (np.lib.stride_tricks.as_strided(Y.copy(), strides=(48, 24, 8, 4)), "C-contiguous"),
    ],
)
def test_unfit_outs(kernel, out, message):
    with pytest.raises((TypeError, ValueError), match=message):
        kernel(X, out=out)


@pytest.mark.parametrize("shape", [(2, 2, 100, 200), (1, 2, 1, 40_000), (2, 2, 20_000, 1)])
def test_padded_rows_are_not_copied(kernel, shape):
    *outer, width = shape
    memory = np.random.default_rng(0).random((*outer, 2 * width + 3), np.float32)
    x, out, gap = memory[..., :width], memory[..., -width:], memory[..., width:-width]
    wanted, before = kernel(x.copy()), gap.copy()
    tracemalloc.start()
    assert kernel(x, out=out) is out
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 4
    np.testing.assert_array_equal(out, wanted)
    np.testing.assert_array_equal(gap, before)


def test_a_region_of_an_interleaved_image_is_filtered_into_another():
    image = np.random.default_rng(0).integers(0, 256, (9, 40, 3), np.uint8)
    wanted, options = image.copy(), {"layout": "HWC", "qbits": 1}
    wanted[1:7, 20:37] = convgen.filter2d(image[2:8, 1:18].copy(), [[1], [1]], **options)
    convgen.filter2d(image[2:8, 1:18], [[1], [1]], out=image[1:7, 20:37], **options)
    np.testing.assert_array_equal(image, wanted)


def test_a_bfloat16_tensor_is_read_and_never_written(kernel):
    torch = pytest.importorskip("torch")
    x = torch.from_numpy(X).bfloat16()
    np.testing.assert_array_equal(kernel(x), kernel(x.float()))
    with pytest.raises(TypeError, match="BFloat16"):
        kernel(x, out=torch.zeros(Y.shape, dtype=torch.bfloat16))


def test_a_tensor_as_out(kernel):
    torch = pytest.importorskip("torch")
    out = torch.zeros(2, 2, 3, 7)[..., :4]
    loss = (torch.ones(1, requires_grad=True) * out).sum()
    assert kernel(torch.from_numpy(X), out=out) is out
    np.testing.assert_array_equal(out, Y)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with pytest.raises(ValueError, match="out requires a gradient"):
        kernel(X, out=torch.zeros(Y.shape, requires_grad=True))
    with pytest.raises(ValueError, match="overlap"):
        kernel(out, out=out)
    with torch.inference_mode():
        np.testing.assert_array_equal(kernel(X, out=torch.zeros(Y.shape)), Y)


def test_the_repr_shows_the_ops_and_what_is_missing(kernel):
    assert repr(kernel).endswith(": float32 [N, 2, H, W] (NCHW) -> float32; affine>")
    assert repr(convgen.compile(SCALE)).endswith("; affine; missing weights: a.weight>")


def test_out_may_touch_the_input_but_not_overlap_it(kernel):
    memory = np.tile(X.ravel(), 2)
    first, shifted, second = (memory[at : at + 48].reshape(X.shape) for at in (0, 47, 48))
    for x, out in [(first, first), (first, shifted), (shifted, first), (first[::-1], first)]:
        with pytest.raises(ValueError, match="overlap"):
            kernel(x, out=out)
    np.testing.assert_array_equal(kernel(first, out=second), Y)


@pytest.mark.parametrize("threads", [0, -1, 10**12, 1.5, "2"])
def test_unfit_thread_counts(kernel, threads):
    with pytest.raises((TypeError, ValueError), match="threads must be"):
        kernel(X, threads=threads)


@pytest.mark.parametrize(("setting", "threads"), [("3", 3), (" 5,2", 5), ("0", None), ("x", None)])
def test_default_threads(monkeypatch, setting, threads):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    processors = convgen.compile(SCALE).threads
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert convgen.compile(SCALE).threads == (threads or processors)


def test_an_empty_batch(kernel):
    assert kernel(X[:0]).shape == kernel(X[:0]).shape == (0, 2, 3, 4)


def test_sizes_without_a_call():
    kernel = convgen.compile(BLUR)
    assert kernel.output_shape([10, np.int64(20)]) == (8, 18)
    assert 0 < kernel.workspace_bytes((9, 9), threads=1) <= kernel.workspace_bytes((9, 9), 2)
    for shape, message in [((2, 9), "at least 3"), ((2**30,) * 2, "2\\^40"), ((2**70, 9), "range")]:
        with pytest.raises(ValueError, match=message):
            kernel.workspace_bytes(shape)


def test_many_shapes_in_turn():
    kernel = convgen.compile(BLUR)
    for width in [*range(3, 300), 5000, 3]:
        np.testing.assert_array_equal(kernel(np.ones((3, width), "f")), [[16] * (width - 2)])


def test_bind_makes_a_new_kernel_from_a_copy(kernel):
    unbound = convgen.compile(SCALE)
    assert unbound.missing_weights == ["a.weight"]
    with pytest.raises(ValueError, match=r"missing weights: a\.weight"):
        unbound(X)
    weight = np.float32([1, 1])
    rebound = kernel.bind({"a.weight": weight})
    weight[:] = 7
    np.testing.assert_array_equal(rebound(X), X)
    np.testing.assert_array_equal(kernel(X), Y)
    with pytest.raises(TypeError, match="mapping"):
        kernel.bind(weight)


def test_a_pickle_needs_neither_the_spec_nor_its_weights_file(tmp_path):
    np.savez(tmp_path / "w.npz", **{"a.weight": [2, 3]})
    pickled = pickle.dumps(convgen.compile(saved(tmp_path, SCALE, weights="w.npz")))
    for path in tmp_path.iterdir():
        path.unlink()
    np.testing.assert_array_equal(pickle.loads(pickled)(X), Y)


def test_the_other_functions_need_no_compiler(monkeypatch):
    monkeypatch.setenv("CC", "absent")
    assert "for target neon" in convgen.generate(SCALE, target="neon")["scale.c"]
    assert convgen.explain(BLUR, shape={"H": 9})["output_shape"] == [7, None]
    np.testing.assert_array_equal(convgen.reference(SCALE, X, {"weight": [2, 3]}), Y)
    with pytest.raises(convgen.Error, match="did you mean 'avx2'"):
        convgen.generate(SCALE, target="avx")


def test_a_mistyped_keyword_is_not_passed_over_beside_a_right_one(kernel):
    with pytest.raises(ValueError, match="wieght is not used"):
        kernel.bind(weight=[1, 1], wieght=[2, 2])


def test_the_reference_wants_a_mapping_of_weights_too():
    with pytest.raises(TypeError, match="mapping"):
        convgen.reference(SCALE, X, np.ones(2))


def test_numpy_integers_fix_extents_as_plain_ones_do():
    sizes = {"N": 1, "H": 3, "W": 4}
    as_numpy = {name: np.int64(size) for name, size in sizes.items()}
    assert convgen.generate(SCALE, shape=as_numpy) == convgen.generate(SCALE, shape=sizes)


@pytest.mark.parametrize("shape", [{"H": "8"}, {"H": 8.5}, (1, 2, 8.5, 8), "1288", (None, 2, 8, 8)])
def test_extents_are_whole_numbers(shape):
    with pytest.raises(convgen.SpecError, match="must give whole numbers"):
        convgen.explain(SCALE, shape=shape)


def test_a_mapping_may_list_weights_as_a_tensor():
    torch = pytest.importorskip("torch")
    op = {"op": "affine", "weight": torch.tensor([2.0, 3.0], requires_grad=True)}
    np.testing.assert_array_equal(convgen.reference(SCALE | {"ops": [op]}, X), Y)
