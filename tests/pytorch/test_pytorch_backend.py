"""torch.compile with convgen's back end. Most kernels here are the reference, to save compiling."""

import copy
import gc
import math
import weakref
from importlib.metadata import entry_points

import pytest

import convgen
from support.marks import quick_first

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional
part = pytest.importorskip("convgen.pytorch.part")
backend = pytest.importorskip("convgen.pytorch").backend
checkpoint = pytest.importorskip("torch.utils.checkpoint").checkpoint
thorough = pytest.mark.thorough
LAST = torch.channels_last


class Net(nn.Module):
    def __init__(self, wiring, *layers):
        super().__init__()
        self.wiring, self.layers = wiring, nn.ModuleList(layers)
        self.eval()

    def forward(self, *inputs):
        return self.wiring(*inputs, *self.layers)


def conv(inputs=4, filters=4, **options):
    return nn.Conv2d(inputs, filters, 3, **{"padding": 1} | options)


def norm(kind=nn.BatchNorm2d, *arguments, **options):
    layer = kind(*arguments or [4], **options)
    for tensor in layer.state_dict().values():
        tensor.copy_(torch.rand(tensor.shape) + 0.5)
    return layer


def block():
    def wiring(x, first, bn, second):
        y = second(F.relu(bn(first(x)), inplace=True))
        y += x
        return y

    return Net(wiring, conv(), norm(), conv())


def image(*shape):
    return torch.randn(shape or (2, 4, 8, 12))


@pytest.fixture(autouse=True)
def fresh():
    torch.manual_seed(0)
    torch.compiler.reset()
    with torch.no_grad():
        yield


@pytest.fixture
def calls(monkeypatch):
    """Has the reference stand in for each kernel. Gives the spec of each call that succeeds."""
    made, specs, imported_spec = [], [], part.imported_spec

    def remember(imported, name):
        specs.append(imported)
        return imported_spec(imported, name)

    def open_kernel(*_):
        imported = specs[-1]

        def kernel(*inputs, threads):
            ys = convgen.reference(imported.spec, *inputs, weights=imported.arrays)
            made.append(imported)
            return ys

        return kernel

    monkeypatch.setattr(part, "imported_spec", remember)
    monkeypatch.setattr(part, "open_kernel", open_kernel)
    return made


def compiled(model, **options):
    return torch.compile(model, backend=backend, options={"explain": True}, **options)


def assert_alike(fast, model, *inputs):
    mine, theirs = copy.deepcopy(inputs), copy.deepcopy(inputs)
    torch.testing.assert_close((fast(*mine), mine), (model(*theirs), theirs), rtol=1e-4, atol=1e-4)


def test_a_real_kernel_by_the_back_ends_name(capsys):
    assert entry_points(group="torch_dynamo_backends")["convgen"].load() is backend
    model, x = block(), image().contiguous(memory_format=LAST)
    fast = torch.compile(model, backend="convgen", dynamic=True, options={"explain": True})
    assert_alike(fast, model, x)
    assert_alike(fast, model, image(3, 4, 21, 5).contiguous(memory_format=LAST))
    assert fast(x).stride() == model(x).stride()
    assert capsys.readouterr().err == "convgen runs 5 of 5 ops, in 1 kernel\n"


def test_what_convgen_lacks_is_left_to_pytorch_and_named(calls, capsys):
    def wiring(x, first, second):
        y = first(x)
        z = second(y.cos() + y)
        return z.flip(2).relu().exp(), torch.cat([z, z], 2)

    model = Net(wiring, conv(), conv())
    assert_alike(compiled(model), model, image())
    assert len(calls) == 2
    assert capsys.readouterr().err.splitlines() == [
        "convgen runs 3 of 8 ops, in 2 kernels. It leaves to PyTorch:",
        "  cos (cos): convgen has no such op",
        "  flip (flip): convgen has no such op",
        "  cat (cat): only channels can be joined",
        "  any other (relu, exp): it is joined to no convolution that convgen runs",
    ]


def test_changed_weights_are_noticed(calls):
    model, x = block(), image()
    fast, (first, bn, second) = compiled(model), model.layers
    for change in (
        lambda: None,
        lambda: first.weight.mul_(2),
        lambda: second.weight.data[1, 2, 0, 1].add_(1),
        lambda: bn.train()(image()) is None or bn.eval(),
        lambda: model.load_state_dict(block().state_dict()),
        lambda: setattr(second, "bias", nn.Parameter(torch.ones(4))),
    ):
        change()
        calls.clear()
        for _ in range(2):
            assert_alike(fast, model, x)
        assert len(calls) == 2 and calls[0] is calls[1]


@thorough
def test_weights_that_numpy_shares_are_compared_and_explained(calls, capsys):
    model, x = Net(lambda x, c: c(x), conv()), image()
    fast, array = compiled(model), model.layers[0].weight.detach().numpy()
    for array[1, 2, 0, 1] in (3, 3, 5):
        assert_alike(fast, model, x)
    assert len(calls) == 3 and calls[0] is calls[1]
    assert f"Each call compares {array.nbytes} bytes" in capsys.readouterr().err


@thorough
def test_replaced_weights_and_their_kernels_are_let_go(calls):
    model, x = Net(lambda x, c: c(x), conv()), image()
    fast, weight, storages = compiled(model), model.layers[0].weight, []
    for _ in range(3):
        weight.data = weight.data * 2
        storages.append(weakref.ref(weight.untyped_storage()))
        for _ in range(2):
            assert_alike(fast, model, x)
    gc.collect()
    assert [each() is None for each in storages] == [True, True, False]


@thorough
def test_a_kept_tensor_of_dynamic_size_is_no_weight(calls):
    model, terms = Net(lambda x, c: c(x) + c.terms.sum(), conv()), image(20)
    model.layers[0].terms = terms[:5]
    fast = compiled(model, dynamic=True)
    for model.layers[0].terms in (terms[:5], terms[:7]):
        assert_alike(fast, model, image())


@thorough
def test_inputs_and_weights_can_still_be_resized(calls):
    model, x = block(), image()
    compiled(model)(x)
    assert calls
    assert all(each.untyped_storage().resizable() for each in (x, *model.state_dict().values()))


@thorough
def test_weights_that_keep_changing_get_no_kernel_until_they_settle(calls):
    x, function = image(), lambda x, w: F.conv2d(x, w).relu()
    fast = compiled(function)
    for w in [image(4, 4, 3, 3) for _ in range(6)]:
        torch.testing.assert_close(fast(x, w), function(x, w))
    assert len(calls) == 2
    torch.testing.assert_close(fast(x, w), function(x, w))
    assert len(calls) == 3
    w[0, 0, 0, 0] = torch.nan
    torch.testing.assert_close(fast(x, w), function(x, w), equal_nan=True)


@thorough
def test_modules_that_share_a_graph_keep_their_own_weights(calls):
    models, x = [block() for _ in range(3)], image()
    fast = list(map(compiled, models))
    for _ in range(3):
        calls.clear()
        for pair in zip(fast, models, strict=True):
            assert_alike(*pair, x)
    assert len(set(map(id, calls))) == 3


@thorough
def test_a_float_that_dynamo_makes_dynamic_is_watched(calls):
    model = Net(lambda x, c, relu: relu(c(x)), conv(), nn.LeakyReLU(0.2))
    fast = compiled(model, dynamic=True)
    for model.layers[1].negative_slope in (0.2, 0.7):
        assert_alike(fast, model, image())
    assert [each.spec["ops"][0]["activation"] for each in calls] == [
        {"leaky_relu": 0.2},
        {"leaky_relu": 0.7},
    ]


def test_gradients_are_right(calls, capsys):
    model, x = block(), image().requires_grad_()
    with torch.enable_grad():
        sources = [x, *model.parameters()]
        mine, theirs = (torch.autograd.grad(f(x).sum(), sources) for f in (compiled(model), model))
    torch.testing.assert_close(mine, theirs)
    assert not calls and "gradients are wanted" in capsys.readouterr().err


def writes_a_slice(x, first, second):
    y = first(x)
    before, corner = second(y), y[:, :2]
    corner *= 0
    return before + second(y), corner


def writes_its_input(x, first, second):
    y = first(x)
    x.relu_()
    return second(x) + y


def writes_under_a_view(x, first, second):
    y = first(x)
    view = y.flatten(2)
    y.relu_()
    return second(y), view


def writes_through_data(x, first, second):
    y = first(x.data)
    y.data.mul_(2)
    return second(y), y.data


def writes_a_whole_view_of_what_is_read_later(x, first, second):
    y = first(x)
    y.flatten(2).relu_()
    return second(y)


def compares_in_place(x, first, second):
    return first(x).gt_(0), second(x)


WRITES = [
    writes_a_slice,
    writes_its_input,
    writes_under_a_view,
    writes_through_data,
    writes_a_whole_view_of_what_is_read_later,
    compares_in_place,
]


@pytest.mark.parametrize("wiring", quick_first(1, WRITES))
def test_writes_in_place_keep_their_order(calls, wiring):
    model = Net(wiring, conv(), conv())
    assert_alike(compiled(model), model, image())
    assert len(calls) >= 2


def adds_to_a_whole_view(x, first, second):
    y = first(x)[:, :4]
    y += x
    return second(y)


def resizes_to_an_inner_size(x, first, second):
    y = F.max_pool2d(first(x), 2)
    return second(F.interpolate(F.max_pool2d(y, 2), y.shape[2:], mode="bilinear") + y)


def padded_to(rounded):
    def wiring(x, first, second):
        y = F.max_pool2d(first(x), 2)
        return second(F.pad(y, (0, rounded(y.size(3)) - y.size(3), 0, 0)))

    return wiring


UNBROKEN = [
    resizes_to_an_inner_size,
    adds_to_a_whole_view,
    padded_to(lambda width: -(-width // 4) * 4),
    padded_to(lambda width: math.ceil(width / 4) * 4),
    padded_to(lambda width: int((width + 3) / 4) * 4),
]


@pytest.mark.parametrize("wiring", quick_first(1, UNBROKEN))
def test_one_kernel_serves_every_size(calls, capsys, wiring):
    model = Net(wiring, conv(), conv())
    fast = compiled(model, dynamic=True)
    for size in ((13, 19), (18, 22)):
        assert_alike(fast, model, image(2, 4, *size))
    assert len(calls) == 2 and calls[0] is calls[1]
    assert "leaves" not in capsys.readouterr().err


@thorough
def test_frames_that_the_model_permutes_keep_their_convolution(calls, capsys):
    def wiring(x, layer):
        y = (x / 255).permute(0, 3, 1, 2)
        return layer(y) + y

    model = Net(wiring, conv())
    assert_alike(compiled(model), model, image(1, 40, 50, 4))
    assert [op["op"] for op in calls[0].spec["ops"]] == ["conv2d", "add"]
    assert "(permute): it is a view" in capsys.readouterr().err


@thorough
def test_attention_without_dropout_has_no_side_effect(calls, capsys):
    def wiring(x, first, second):
        return first(x) + F.scaled_dot_product_attention(x, x, x) + second(x)

    model = Net(wiring, conv(), conv())
    assert_alike(compiled(model), model, image())
    assert len(calls) == 1
    assert "attention): convgen has no such op" in capsys.readouterr().err


@thorough
def test_a_norm_in_training_mode_still_learns(calls, capsys):
    model = block().train()
    twin = copy.deepcopy(model)
    assert_alike(compiled(model), twin, image())
    torch.testing.assert_close(model.state_dict(), twin.state_dict())
    assert len(calls) == 2
    assert "(batch_norm): it is in training mode; call model.eval()" in capsys.readouterr().err


@thorough
def test_a_models_own_inference_mode_and_checkpoints(calls):
    @torch.inference_mode()
    def wiring(x, layer, linear):
        return linear(checkpoint(layer, x, use_reentrant=False).sin())

    model = Net(wiring, conv(), nn.Linear(12, 3))
    with torch.enable_grad():
        assert_alike(fast := compiled(model), model, image())
        assert fast(image()).is_inference() and not torch.is_inference_mode_enabled()
    assert len(calls) == 2


@thorough
def test_tangents_pass_through(calls):
    model, forward_ad = block(), torch.autograd.forward_ad
    fast = compiled(model)
    with forward_ad.dual_level():
        x = forward_ad.make_dual(image(), image())
        torch.testing.assert_close(*(tuple(forward_ad.unpack_dual(f(x))) for f in (fast, model)))


@thorough
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_nearest_resize_takes_pytorchs_pixels(calls, dynamic):
    model = Net(lambda x, z, c: F.interpolate(c(x), z.shape[2:]) + z, conv())
    fast = compiled(model, dynamic=dynamic)
    for width in (45, 46):  # the second is off by one in float32
        assert_alike(fast, model, image(2, 4, 3, 14), image(2, 4, 6, width))
    assert [len(each.spec["ops"]) > 1 for each in calls] == [True] + [False] * (not dynamic)


def shuffled(y):
    n, c, h, w = y.shape
    return y.view(n, 2, c // 2, h, w).transpose(1, 2).contiguous().view(n, c, h, w)


UNARY = [
    *(torch.abs, torch.erf, torch.neg, torch.sigmoid, torch.tanh, torch.square, F.mish, F.silu),
    *(F.relu6, F.hardswish, F.hardsigmoid, F.softplus, F.gelu, F.leaky_relu, F.hardtanh, F.elu),
]
FAMILIES = {
    "functions": lambda y, *_: [
        *(function(y) for function in UNARY),
        F.gelu(y, approximate="tanh"),
        y.exp().log() + y.exp().sqrt() + y.exp().rsqrt() + y.exp().reciprocal() + y**3,
        y.clamp(-0.1, 0.2) + y.clamp(min=0.1) + y.clamp_min(0.2) + y.clamp_max(0.3),
        torch.add(y, y.exp(), alpha=2) - torch.sub(y, 3, alpha=2) + (1 - y) / (2 + y.exp()),
        torch.maximum(y, -y) * torch.minimum(y, y * 2),
        torch.max(y, -y) + torch.min(y, y * 2) + F.selu(y) + F.celu(y, 0.5),
    ],
    "windows": lambda y, *_: [
        F.max_pool2d(y, 3, 2, 1, ceil_mode=True),
        F.max_pool2d(y, 2, dilation=2),
        F.avg_pool2d(y, 3, 2, 1, count_include_pad=False),
        F.avg_pool2d(y, (2, 3), padding=1, ceil_mode=True),
        y * F.adaptive_avg_pool2d(y, 1).expand_as(y) + F.adaptive_max_pool2d(y, 1),
        y - y.sum(3, keepdim=True).sum(2, keepdim=True) / (y.size(2) * y.size(3)),
        F.pad(y, (1, 2, 3, 0), value=2.0),
        *(F.pad(y, (1, 2, 3, 0), mode) for mode in ("reflect", "replicate", "circular")),
    ],
    "resizes": lambda y, *_: [
        F.interpolate(y, scale_factor=2),
        F.interpolate(y, scale_factor=0.5, mode="bilinear"),
        F.interpolate(y, scale_factor=(1.5, 3), mode="bicubic"),
        F.interpolate(F.max_pool2d(y, 2), y.shape[2:], mode="bilinear", align_corners=True),
        F.interpolate(y, (5, 7)),
    ],
    "channels": lambda y, *_: [
        F.pixel_shuffle(y, 2),
        F.pixel_unshuffle(F.interpolate(y, scale_factor=2), 2),
        shuffled(y) * 2,
        torch.cat([*y.chunk(2, 1)[::-1], y.split([1, 3], 1)[1], y.narrow(1, 1, 2)], 1),
        torch.concatenate([F.glu(y, 1), F.channel_shuffle(y, 2), F.normalize(y)], 1),
        y.max(1, keepdim=True)[0] - y.min(1, True).values + y.narrow(2, -3, 3).amax((2, 3), True),
        F.dropout(y.exp()[:, 1:], 0.5, False, inplace=True).repeat(1, 2, 1, 1),
        torch.stack([y, y.exp()], 1).softmax(1)[:, 1]
        + torch.addcmul(y, y, y[:, -1, None], value=2),
        y.std(1, keepdim=True) + y.var(1, correction=2, keepdim=True) + y.var((2, 3), False, True),
        y[:, ::2, 1:-1, 2:] * 2,
        y.softmax(1) + y.log_softmax(1) + y.sum(1, keepdim=True) + y.amax(1, keepdim=True),
        y.amin((2, 3), keepdim=True) + F.dropout(y, 0.5, False).clone().float(),
    ],
    "layers": lambda y, up, same, prelu, instance, group, layer, linear: [
        up(y),
        same(y),
        group(instance(prelu(y))),
        linear(layer(y.permute(0, 2, 3, 1))).permute(0, 3, 1, 2) + y,
        linear(y.mean((2, 3))) @ linear.weight,
    ],
}


@thorough
@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("family", FAMILIES)
def test_each_translation_equals_pytorch_at_any_size(calls, capsys, family):
    layers = (
        nn.ConvTranspose2d(4, 6, 3, 2, 1, output_padding=1, groups=2),
        nn.Conv2d(4, 2, (2, 3), padding="same", dilation=(1, 2), bias=False),
        norm(nn.PReLU),
        nn.InstanceNorm2d(4),
        norm(nn.GroupNorm, 2, 4),
        norm(nn.LayerNorm),
        nn.Linear(4, 4),
    )
    model = Net(lambda x, c, *rest: FAMILIES[family](c(x), *rest), conv(), *layers)
    fast = compiled(model, dynamic=True)
    for shape in [(2, 4, 8, 12), (3, 4, 14, 10)]:
        assert_alike(fast, model, image(*shape))
    assert "leaves" not in (said := capsys.readouterr().err), said
    assert len(calls) == 2


def in_bfloat16(x, layer):
    with torch.autocast("cpu"):
        y = layer(x)
    return layer(y.float())


@thorough
@pytest.mark.parametrize(
    ("wiring", "x"),
    [
        (lambda x, c: c(x), torch.ones(4, 5, 5)),
        (lambda x, c: c(x), torch.ones(0, 4, 5, 5)),
        (lambda x, c: c(x).flatten(2).transpose(1, 2).softmax(-1), torch.ones(2, 4, 3, 3)),
        (lambda x, c: c(x) + c(x[:1]), torch.arange(72.0).view(2, 4, 3, 3)),
        (
            lambda x, c: c(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).view(-1),
            torch.ones(2, 3, 5, 4),
        ),
        (lambda x, c: c(x) * x.sum().item(), torch.ones(1, 4, 3, 3)),
        (lambda x, c: c(x) * x.logsumexp((2, 3), True), torch.arange(36.0).view(1, 4, 3, 3)),
        (lambda x, c: c(x).argmax(1), torch.ones(1, 4, 3, 3)),
        (lambda x, c: torch.vmap(c)(x), torch.ones(2, 1, 4, 3, 3)),
        (lambda x, c: c(x).narrow(1, 0, 0) * 2, torch.ones(1, 4, 3, 3)),
        (lambda x, c: c(torch._neg_view(x)), torch.ones(1, 4, 3, 3)),
        (in_bfloat16, torch.ones(1, 4, 3, 3)),
        (lambda x, c: x.long() + 1, torch.ones(3)),
    ],
)
def test_any_model_works(calls, wiring, x):
    model = Net(wiring, conv())
    assert_alike(compiled(model), model, x)


@thorough
def test_inference_mode_and_float64(calls):
    with torch.inference_mode():
        model, x = nn.Sequential(block(), nn.GroupNorm(2, 4, 0.1)).double(), image().double()
        torch.testing.assert_close(compiled(model)(x), model(x), rtol=1e-12, atol=1e-12)
    assert len(calls) == 1


@thorough
def test_under_inductors_freezing(calls):
    model = block()
    with pytest.importorskip("torch._inductor.config").patch(freezing=True):
        assert_alike(compiled(model), model, image())
    assert len(calls) == 1


@thorough
def test_a_graph_without_tensors(capsys):
    assert compiled(lambda: torch.arange(3) + 1)().tolist() == [1, 2, 3]
    assert capsys.readouterr().err.endswith("it takes no tensor\n")


@thorough
def test_an_unknown_option():
    with pytest.raises(Exception, match="options are target and explain, not verbose"):
        torch.compile(block(), backend=backend, options={"verbose": True})(image())


def of_rank(rank):
    def layer(name, *arguments, **options):
        return getattr(nn, f"{name}{rank}d")(*arguments, **options)

    def wiring(x, down, up, head):
        y = down(x)
        mode = "linear" if rank == 1 else "trilinear"
        y = F.interpolate(up(y), x.shape[2:], mode=mode) + x
        return F.interpolate(y, scale_factor=2), head(y)

    down = nn.Sequential(
        layer("Conv", 4, 6, 3, padding="same", dilation=2, padding_mode="replicate"),
        norm(getattr(nn, f"BatchNorm{rank}d"), 6),
        *(layer("MaxPool", 3, 2, 1), layer("AvgPool", 2, ceil_mode=True)),
    )
    up = nn.Sequential(layer("ConvTranspose", 6, 4, 4, 2, 1), layer("InstanceNorm", 4))
    head = nn.Sequential(layer("AdaptiveAvgPool", 1), nn.Flatten(), nn.Linear(4, 3))
    return Net(wiring, down, up, head)


@pytest.mark.parametrize("is_last", [False, pytest.param(True, marks=thorough)])
@pytest.mark.parametrize("rank", [1, pytest.param(3, marks=thorough)])
def test_signals_and_volumes(rank, is_last, calls, capsys):
    model = of_rank(rank)
    fast = compiled(model, dynamic=True)
    for size in ((19, 14, 17), (25, 18, 11)):
        x = image(2, *size[:rank], 4).movedim(-1, 1) if is_last else image(2, 4, *size[:rank])
        assert_alike(fast, model, x)
    assert len(calls) == 2
    assert "leaves" not in capsys.readouterr().err


@thorough
def test_a_kernel_has_the_rank_of_its_first_convolution(calls):
    def wiring(x, along, across):
        tokens = along(x).cos().relu()
        return across(tokens.unflatten(2, (3, 4))).relu()

    model = Net(wiring, nn.Conv1d(4, 4, 3, padding=1), conv())
    assert_alike(compiled(model), model, image(2, 4, 12))
    assert [each.spec["ops"][0]["op"] for each in calls] == ["conv1d", "conv2d"]


@thorough
def test_a_signal_keeps_its_shape_and_is_no_image_without_a_batch(calls):
    def wiring(x, layer):
        y = layer(x)
        return y.mean(1).tanh(), F.adaptive_avg_pool2d(y, 1), F.max_pool2d(y, 2)

    model = Net(wiring, nn.Conv1d(4, 4, 3))
    assert_alike(compiled(model), model, image(2, 4, 12))
    assert len(calls) == 1
