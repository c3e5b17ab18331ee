"""Models of signals and of volumes."""

import importlib

import numpy as np
import pytest
import yaml

import convgen
from convgen.errors import SpecError
from support import ROOT
from support.marks import thorough

torch = pytest.importorskip("torch")
nn, functional = torch.nn, torch.nn.functional

from test_import_families import assert_agrees  # noqa: E402
from test_import_pytorch import Wired, export  # noqa: E402

# The sizes that a model is traced at, and those that it is run at.
SIZES = {1: [(24,), (37,), (18,)], 3: [(8, 12, 16), (7, 10, 9), (10, 6, 13)]}


def layer(name, rank, *arguments, **options):
    return getattr(nn, f"{name}{rank}d")(*arguments, **options)


def classifier(rank):
    return nn.Sequential(
        layer("Conv", rank, 3, 8, 3, stride=2, padding=2, dilation=2),
        *(layer("BatchNorm", rank, 8), nn.PReLU(8), layer("MaxPool", rank, 3, 2, 1)),
        layer("AvgPool", rank, 2, ceil_mode=True, count_include_pad=False),
        *(layer("AdaptiveAvgPool", rank, 1), nn.Flatten(), nn.Linear(8, 5), nn.Softmax(1)),
    )


def decoder(rank):
    return nn.Sequential(
        layer("ConvTranspose", rank, 3, 6, 4, 2, 1, output_padding=1, groups=3),
        *(layer("BatchNorm", rank, 6), nn.LeakyReLU(0.1), nn.GroupNorm(2, 6)),
        *(layer("InstanceNorm", rank, 6, affine=True), nn.Upsample(scale_factor=2)),
    )


def borders(rank):
    modes = ("reflect", "circular", "replicate")
    layers = (layer("Conv", rank, 3, 3, 3, padding=1, padding_mode=mode) for mode in modes)
    return Wired(lambda x, body: functional.pad(body(x), (1, -2), value=0.5)[..., 1::2], *layers)


def skips(rank):
    def wiring(x, body):
        padded = functional.pad(x, [end for side in x.shape[:1:-1] for end in (0, -side % 4)])
        y = body(padded)
        larger = functional.interpolate(y, x.shape[2:], mode="trilinear" if rank > 1 else "linear")
        cropped = functional.interpolate(y, scale_factor=2)[(..., *map(slice, x.shape[2:]))]
        return torch.cat([x, larger, cropped], 1)

    return Wired(wiring, layer("Conv", rank, 3, 2, 2, 2))


def gates(rank):
    def wiring(x, body):
        pooled = x
        for axis in range(2, x.ndim):
            pooled = pooled.mean(axis, keepdim=True)
        y = (x * body[0](pooled).sigmoid()).transpose(1, -1)
        return torch.cat([body[1:](y).transpose(1, -1), torch.ones_like(x)], 1)

    return Wired(wiring, layer("Conv", rank, 3, 3, 1), nn.LayerNorm(3), nn.Linear(3, 4), nn.GELU())


def shuffle(rank):
    def wiring(x, body):
        batch, _, *sides = x.shape
        y = body(x).view(batch, 2, *[2] * rank, *sides)
        pairs = (axis for side in range(2, 2 + rank) for axis in (side + rank, side))
        return y.permute(0, 1, *pairs).reshape(batch, 2, *(2 * side for side in sides))

    return Wired(wiring, layer("Conv", rank, 3, 2 * 2**rank, 1))


def seeded(make, *arguments):
    torch.manual_seed(0)
    model = make(*arguments).eval().requires_grad_(False)
    for tensor in model.state_dict().values():
        if tensor.ndim == 1:  # norms start uniform
            tensor.uniform_(0.1, 1)
    return model


def ops_of(path):
    return yaml.safe_load(path.read_text())["ops"]


BLOCKS = [classifier, decoder, borders, skips, gates, shuffle]
CASES = [(block, rank, False) for block in BLOCKS for rank in SIZES]
CASES += [thorough(block, rank, True) for block, rank in zip(BLOCKS, [1, 3] * 3, strict=True)]


@pytest.mark.parametrize(("block", "rank", "dynamo"), CASES)
def test_blocks(block, rank, dynamo, imported, tmp_path):
    model, (traced, *sizes) = seeded(block, rank), SIZES[rank]
    path = imported(export(model, tmp_path / "m.onnx", dynamo, (2, 3, *traced)))
    for batch, size in zip((3, 1), sizes, strict=True):
        assert_agrees(model, lambda x: convgen.reference(path, x), torch.rand(batch, 3, *size))
    if dynamo:
        assert_agrees(model, convgen.compile(path), torch.rand(2, 3, *sizes[0]))


@pytest.mark.parametrize("axis", [2, 3])
def test_ops_of_one_axis_that_are_spelt_with_two(axis, imported, tmp_path):
    def along(value, neutral):
        return (neutral, value) if axis == 2 else (value, neutral)

    def wiring(x, body):
        return body(x.transpose(1, 2).unsqueeze(axis)).squeeze(axis).transpose(1, 2)

    model = seeded(
        Wired,
        wiring,
        nn.ZeroPad2d((4, 0, 0, 0) if axis == 2 else (0, 0, 4, 0)),
        *(nn.Conv2d(3, 4, along(3, 1), dilation=2), nn.BatchNorm2d(4), nn.ReLU()),
        nn.MaxPool2d(along(2, 1), 2),
        nn.ConvTranspose2d(4, 2, along(4, 1), along(2, 1), along(1, 0)),
    )
    axes = {"x": {0: "batch", 1: "time"}}
    example, file = (torch.rand(2, 12, 3),), tmp_path / "m.onnx"
    with pytest.warns():
        torch.onnx.export(model, example, file, input_names=["x"], dynamic_axes=axes, dynamo=False)
    path = imported(file)
    assert [op["op"] for op in ops_of(path)] == ["conv1d", "max_pool", "conv_transpose1d"]
    assert ops_of(path)[0]["padding"] == "causal"
    assert_agrees(model, lambda x: convgen.reference(path, x), torch.rand(3, 21, 3))


def test_an_op_of_one_axis_on_an_image_of_one_row(imported, tmp_path):
    def wiring(x, body):
        return body[1](body[0](x).squeeze(2)).unsqueeze(2)

    model = seeded(Wired, wiring, nn.Conv2d(3, 4, (8, 1)), nn.Conv1d(4, 2, 3, 2, 1))
    x = torch.rand(2, 3, 8, 12)
    with pytest.warns():
        torch.onnx.export(model, (x,), tmp_path / "m.onnx", dynamo=False)
    path = imported(tmp_path / "m.onnx")
    assert_agrees(model, lambda x: convgen.reference(path, x), x)


@pytest.mark.parametrize("layout", ["NCW", "NWC"])
def test_sound_without_a_channel_axis(layout, imported, tmp_path):
    def wiring(x, body):
        frames = body[1](body[0](x[:, None]).transpose(1, 2))
        return frames if layout == "NWC" else frames.transpose(1, 2)

    model = seeded(Wired, wiring, nn.Conv1d(1, 4, 10, 5), nn.LayerNorm(4))
    path = imported(export(model, tmp_path / "m.onnx", False, (2, 50)))
    assert f"signals are [N, W]; the kernel's are {layout}" in path.read_text()
    channel = layout.index("C")
    assert_agrees(model, lambda x: convgen.reference(path, x.unsqueeze(channel)), torch.rand(3, 77))


SIGNAL = "float[N, 2, L]"
TAPS = np.arange(12, dtype=np.float32).reshape(2, 2, 3)


@pytest.mark.parametrize(
    ("nodes", "reason"),
    [
        ("y = Conv <pads = [1, 0, 1, 0]> (wide, flat)", "pads must leave alone an axis"),
        ("y = MaxPool <kernel_shape = [2, 2], pads = [1, 0, 0, 0]> (wide)", "must leave alone"),
        ("y = ConvTranspose <output_padding = [1, 0], strides = [2, 1]> (wide, flat)", "alone"),
        ("y = Concat <axis = 2> (x, x)", "only channels"),
        ("y = Concat <axis = 2> (wide, wide)", "a kernel gives signals"),
        ("y = DepthToSpace <blocksize = 1> (wide)", r"arranged as \[N, C, 1, W\]"),
    ],
)
def test_what_would_need_a_second_axis_is_refused(nodes, reason, written, imported):
    model = written(f"wide = Unsqueeze(x, two) {nodes}", x=SIGNAL, two=[2], flat=TAPS[:, :, None])
    with pytest.raises(SpecError, match=reason):
        imported(model)


def test_a_window_that_leaves_nothing_is_refused(written, imported):
    nodes = """first = Transpose <perm = [0, 2, 1]> (x) none = MaxPool <kernel_shape = [2]> (first)
        y = Transpose <perm = [0, 2, 1]> (none)"""
    with pytest.raises(SpecError, match="its result is empty"):
        imported(written(nodes, x="float[N, 1, 1]"))


def test_a_branch_on_the_size_holds_only_where_it_is_taken(written, imported):
    nodes = """size = Shape <start = 2> (x) is_long = Greater(size, four)
        y = If(is_long) <then_branch = a () => (float[] p) { p = Relu(x) },
                         else_branch = b () => (float[] q) { q = Neg(x) }>"""
    path = imported(written(nodes, x=SIGNAL, four=[4]))
    x = np.random.default_rng(0).standard_normal((1, 2, 5), np.float32)
    np.testing.assert_array_equal(convgen.reference(path, x), x.clip(0))
    with pytest.raises((SpecError, ValueError), match="length must be at least 5"):
        convgen.reference(path, x[..., :4])


def test_a_layout_has_the_model_s_axes(written, imported):
    model = written("y = Conv(x, taps)", x=SIGNAL, taps=TAPS)
    x = np.random.default_rng(0).random((1, 2, 9), np.float32)
    expected = convgen.reference(imported(model), x)[0].T
    np.testing.assert_array_equal(convgen.reference(imported(model, layout="LC"), x[0].T), expected)
    with pytest.raises(SpecError, match="is NCW, NWC, CW, WC or W, not NHWC"):
        imported(model, layout="NHWC")


@pytest.mark.parametrize("before", ["Relu(x)", "Reshape(x, shape)"], ids=["inferred", "unknown"])
def test_a_model_can_start_at_a_later_tensor(before, written, imported):
    nodes = f"""shape = NonZero(other) start = {before}
        sums = Conv(start, taps) y = Unsqueeze(sums, one)"""
    model = written(nodes, x=SIGNAL, more=", float[3] other", taps=TAPS, one=[1])
    path = imported(model, inputs=["start"])
    assert "output 'y' is [N, 1, C, W]" in path.read_text()
    x = torch.rand(3, 2, 9)
    expected = functional.conv1d(x, torch.from_numpy(TAPS))
    np.testing.assert_allclose(convgen.reference(path, x), expected, 1e-6, strict=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": ["sum"]}, "--inputs: no node gives a tensor named 'sum'; did you mean 'sums'"),
        ({"inputs": ["late"], "outputs": ["sums"]}, "no output depends on 'late'"),
        ({"inputs": ["odd"]}, "does not tell the axes of 'odd'"),
    ],
)
def test_a_start_that_will_not_do(options, message, written, imported):
    nodes = "sums = Conv(x, taps) late = Relu(sums) odd = Reshape(late, shape) y = Relu(odd)"
    model = written(nodes, x=SIGNAL, more=", int64[K] shape", taps=TAPS)
    with pytest.raises(SpecError, match=message):
        imported(model, **options)


@pytest.mark.parametrize("rank", SIZES)
def test_a_quantised_model(rank, imported, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    from onnxruntime import quantization

    layers = layer("Conv", rank, 3, 8, 3), nn.ReLU(), layer("ConvTranspose", rank, 8, 2, 2, 2)
    shape, file = (2, 3, *SIZES[rank][0]), tmp_path / "int8.onnx"
    model = export(seeded(nn.Sequential, *layers), tmp_path / "m.onnx", False, shape)
    feed = {"x": torch.rand(shape).numpy()}
    feeds = iter([feed, None])
    reader = type("Reader", (), {"get_next": lambda _: next(feeds)})()
    quantization.quantize_static(model, file, reader, per_channel=True)
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    (expected,) = runtime.InferenceSession(file, options).run(None, feed)
    path = imported(file)
    first, second = (op["quantize"] for op in ops_of(path) if op["op"].startswith("conv"))
    assert first != second
    errors = np.abs(convgen.reference(path, feed["x"]) - expected) / second["scale"]
    assert errors.max() < 1.01 and errors.mean() < 0.01  # a tie may round the other way


@pytest.fixture
def trained(monkeypatch):
    for package in ("huggingface_hub", "safetensors", "torchvision"):
        if not importlib.util.find_spec(package):
            pytest.skip(f"needs {package}")
    monkeypatch.syspath_prepend(ROOT)
    return importlib.import_module("benchmarks.zoo.trained")


@pytest.mark.thorough
@pytest.mark.zoo
def test_the_decoder_of_a_trained_voice(trained, imported):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    voice, start = trained.piper_voice(), trained.PIPER_DECODER_INPUT
    kernel = convgen.compile(imported(voice, inputs=[start]))
    model = onnx.load(voice)
    model.graph.output.append(onnx.helper.make_empty_tensor_value_info(start))
    session = runtime.InferenceSession(model.SerializeToString())
    for count in (7, 40):
        phonemes = np.random.default_rng(count).integers(14, 60, (1, count))
        scales = np.array([0.667, 1, 0.8], np.float32)
        feed = {"input": phonemes, "input_lengths": np.array([count]), "scales": scales}
        sound, frames = session.run(None, feed)
        np.testing.assert_allclose(kernel(frames), sound[0], 0, 1e-4 * abs(sound).max())


@pytest.mark.thorough
@pytest.mark.zoo
def test_the_trained_features_of_wav2vec2(trained, imported, tmp_path):
    model = Wired(lambda x, body: body(x[:, None]), trained.wav2vec2_features()).eval()
    kernel = convgen.compile(imported(export(model, tmp_path / "m.onnx", False, (2, 2000))))
    for shape in ((1, 16_000), (2, 4321)):
        assert_agrees(model, lambda x: kernel(x[:, None]), torch.randn(shape))
