"""Specs as people type and save them."""

import tracemalloc

import numpy as np
import pytest

from convgen.errors import SpecError
from convgen.graph import resolve
from convgen.ops import load
from convgen.spec.names import identifier

CLEAN = """\
name: net
input: {shape: [1, H, W, 8], layout: NHWC, dtype: float32}
ops:
  - {op: conv2d, name: a, filters: 8, kernel: 3, padding: same, activation: relu, bias: true}
  - {op: conv2d, name: b, filters: 10, kernel: 3, padding: same, activation: relu, bias: true}
  - {op: cast, dtype: int16, scale: 0.001}
"""


@pytest.fixture
def read(tmp_path):
    def graph_of(text, name="net.yaml"):
        path = tmp_path / name
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return resolve(load(path))

    return graph_of


@pytest.fixture
def errors(read, tmp_path):
    def lines_of(text):
        with pytest.raises(SpecError) as caught:
            read(text)
        return [
            line.removeprefix(str(tmp_path / "net.yaml")) for line in str(caught.value).split("\n")
        ]

    return lines_of


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("0.001", "1e-3"),
        ("0.001", "1/1000"),
        ("0.001", "'0.001'"),
        ("filters: 10", "filters: 010"),
        ("filters: 8", "filters: 08"),
        ("filters: 8", "filters: 8.0"),
        ("same", "SAME"),
        ("same", "Same"),
        ("NHWC", "nhwc"),
        ("relu", "ReLU"),
        ("conv2d", "Conv2D"),
        ("kernel: 3", "kernel: 3x3"),
        ("kernel: 3", "kernel: [3, 3]"),
        ("padding: same", "padding: 1"),
        ("padding: same", "padding: [[1, 1], 1]"),
        ("true", "yes"),
        ("true", "True"),
        ("int16", "s16"),
        ("float32", "f32"),
        ("float32", "null"),
        ("name: b", "name: b, weight_layout: None"),
        ("\n", "\r\n"),
        ("name: net", "\ufeffname: net"),
        ("name: net", "---\n# caf\u00e9\nname: net"),
        ("0.001}\n", "0.001}\n---\n"),
    ],
)
def test_spelling_does_not_matter(read, clean, typed):
    assert read(CLEAN.replace(clean, typed)) == read(CLEAN)


def test_utf16_and_yml(read):
    assert read(CLEAN.encode("utf-16"), "net.yml") == read(CLEAN)


def test_anchors_and_merges(read):
    lines = CLEAN.replace("- {op: conv2d, name: a", "- &conv {op: conv2d, name: a").split("\n")
    lines[4] = "  - {name: b, <<: *conv, filters: 10}"
    assert read("\n".join(lines)) == read(CLEAN)


def test_shared_parts_may_be_parked_at_the_top(read, errors):
    text = "defaults:\n  size: &k 3\n" + CLEAN
    assert read(text.replace("kernel: 3", "kernel: *k")) == read(CLEAN)
    assert "defaults: unknown field" in errors(text.replace("&k", ""))[0]


@pytest.mark.parametrize("free", ["null", "None", "-1", "~"])
def test_free_sizes(read, free):
    assert read(CLEAN.replace("H, W", f"{free}, {free}")).inputs[0].shape == (1, None, None, 8)


def test_names_stay_text(read):
    graph = read(CLEAN.replace("name: a", "name: 1.10").replace("name: b", "name: no, from: 1.10"))
    assert [node.name for node in graph.nodes] == ["1.10", "no", "op2"]


def test_a_mapping_may_hold_numpy_values():
    def spec(shape, dtype, weight):
        ops = [{"op": "filter2d", "weight": weight}]
        return {"input": {"shape": shape, "dtype": dtype}, "ops": ops}

    from_numpy = spec((np.int64(4), None), np.uint8, np.ones((1, 2), np.int16))
    assert resolve(load(from_numpy)) == resolve(load(spec([4, -1], "u8", [[1, 1]])))


@pytest.mark.parametrize(
    ("clean", "typed", "message"),
    [
        (
            "name: b,",
            "name: b, strides: 2,",
            ":5: ops[1].strides: unknown field; did you mean 'stride'?",
        ),
        ("name: b,", "name: b, name: c,", ":5: name is given twice, first on line 5"),
        (
            "10, kernel",
            "10, kernel_size",
            ":5: ops[1].kernel_size: unknown field; did you mean 'kernel'?",
        ),
        ("10, kernel: 3,", "10,", ":5: ops[1].kernel: is required"),
        ("  - {op: cast", "\t- {op: cast", ":6: YAML can't be indented with a tab"),
        ("name: net", "name:\u00a0net", ":1: this line has a no-break space"),
        ("name: net", "```yaml", ":1: ``` is Markdown"),
        ("scale: 0.001", "scale:0.001", ":6: ops[2].scale:0.001: a field needs a plain space"),
        (CLEAN, "", ":1: the spec is empty"),
        (CLEAN, "just words", ":1: the spec holds 'just words'"),
        ("op: cast", "op: casts", ":6: ops[2].op: 'casts' is not known; did you mean 'cast'?"),
        ("int16", "i2", ":6: ops[2].dtype: 'i2' is not known"),
        ("name: b", "name: a", ":5: ops[1].name: 'a' already names ops[0]"),
        ("name: b", "name: input", ":5: ops[1].name: 'input' already names the input"),
        ("name: b", "name: a*/b", ":5: ops[1].name: 'a*/b' can't name an op"),
        ("name: a", "name: a, from: b", ":4: ops[0].from: no op before this one is named 'b'"),
        (
            "op: cast, dtype: int16, scale: 0.001",
            "op: add",
            ":6: ops[2].from: add needs two or more",
        ),
        ("filters: 10", "filters: 0", ":5: ops[1].filters: must be from 1"),
        ("filters: 10", "filters: true", ":5: ops[1].filters: expected a whole number"),
        ("10, kernel: 3", "10, kernel: 2048", ":5: ops[1].kernel: must be from 1 to 2,047"),
        ("0.001", ".nan", ":6: ops[2].scale: must be finite"),
        ("0.001", "1/0", ":6: ops[2].scale: expected a number"),
        ("0.001", "!!python/name:os.system ''", ":6: a spec is plain data"),
        ("0.001", "*nothing", ":6: *nothing needs a whole &nothing above it"),
        ("0.001", "&loop [*loop]", ":6: *loop needs a whole &loop above it"),
        ("0.001}", "0.001", ":7: not valid YAML"),
        ("0.001}\n", "0.001}\n---\nname: other", ":8: a second YAML document"),
        ("NHWC", "NCHW", ":2: input: channels must be a number"),
        ("layout: NHWC, ", "", ":2: input: a shape of 4 sizes needs `layout:` NCHW or NHWC"),
        ("H, W", "0, W", ":2: input: only the batch may be 0"),
        ("H, W", "H*/, W", ":2: input.shape: 'H*/' is not a size"),
        ("H, W", "1048576, 1048576", ":2: input.shape: input has 8,796,093,022,208 elements"),
    ],
)
def test_an_error_gives_line_field_and_cause(errors, clean, typed, message):
    (line,) = errors(CLEAN.replace(clean, typed))
    assert line.startswith(message)


@pytest.mark.parametrize(
    ("source", "rank", "message"),
    [
        ("shape: [D, H, W]", 3, "a shape of 3 sizes needs `layout:`"),
        ("shape: [N, 1, L]", 1, "a shape of 3 sizes needs `layout:`"),
        ("shape: [N, 1, D, H, W], layout: NCHW", 3, "needs `layout:` NCDHW or NDHWC"),
        ("shape: [N, 1, L], layout: NCT", 1, "choose from CHW, HWC, NCW, NWC, DHW"),
        ("shape: [N, L], layout: NL", 1, "write NLC and end the shape with 1"),
    ],
)
def test_a_wrong_layout_is_not_held_against_the_ops(errors, source, rank, message):
    (line,) = errors(f"input: {{{source}}}\nops: [{{op: conv{rank}d, filters: 1, kernel: 3}}]")
    assert message in line


def test_trilinear_is_linear(read):
    text = "input: {shape: [D, H, W], layout: DHW}\nops: [{op: resize, scale: 2, mode: linear}]"
    assert read(text.replace("linear", "trilinear")) == read(text)


def test_all_mistakes_are_reported_at_once(errors):
    text = """\
input:
  shape: [8, 8]
  dtpye: u8
ops:
  - op: conv2d
    filters: 2
    filters: 3
    kernel: big
    activation: rleu
  - op: add
    from: [op0, inptu]
backend: cuda
"""
    lines = errors(text)
    assert sorted(int(line.split(":")[1]) for line in lines) == [3, 7, 8, 9, 11, 12]
    assert all(f"did you mean '{word}'" in "".join(lines) for word in ("dtype", "relu", "input"))


def test_files_that_are_not_specs(errors, tmp_path):
    assert "UTF-8" in errors(b"name: caf\xe9\nops: []")[0]
    for path in (tmp_path / "absent.yaml", tmp_path):
        with pytest.raises(SpecError, match="can't read the spec"):
            load(path)


def test_limits(read, errors):
    head, op = "input: {shape: [4, 4]}\nops:\n", "  - {op: upsample, scale: 1}\n"
    assert len(read(head + op * 2000).nodes) == 2000
    assert "2,000 ops" in errors(head + op * 2001)[0]
    assert "8 MiB" in errors(head + op + "#" * 2**23)[0]
    assert "nested" in errors("ops: " + "[" * 20 + "]" * 20)[0]
    assert "nest" in errors("ops: " + "[" * 100_000)[0]


def test_limits_hold_for_mappings():
    bomb, loop = [1] * 10, []
    for _ in range(10):
        bomb = [bomb] * 10
    loop.append(loop)
    for ops, message in ((bomb, "8 MiB"), (loop, "nested"), ([{"op": "add"}] * 2001, "2,000 ops")):
        with pytest.raises(SpecError, match=message):
            load({"input": {"shape": [4, 4]}, "ops": ops})


@pytest.mark.parametrize("level", ["[{0}, {0}, {0}, {0}]", "{{<<: [{0}, {0}, {0}, {0}]}}"])
def test_an_alias_bomb_is_never_expanded(errors, level):
    text = "a0: &a0 {x: 1}\n"
    text += "".join(f"a{n + 1}: &a{n + 1} {level.format(f'*a{n}')}\n" for n in range(40))
    tracemalloc.start()
    try:
        assert "8 MiB" in errors(text)[0]
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("espcn", "espcn"),
        ("layer1.weight", "layer1_weight"),
        ("3x3-blur", "kernel_3x3_blur"),
        ("int", "kernel_int"),
        ("class", "kernel_class"),
        ("numpy", "kernel_numpy"),
        ("Random", "kernel_Random"),
        ("stdint", "kernel_stdint"),
        ("cg_job", "kernel_cg_job"),
        ("../x", "x"),
        ("a*/b", "a_b"),
        ("__init__", "init"),
        ("d\u00e9bruitage", "debruitage"),
        ("\u6ee4\u6ce2", "kernel"),
    ],
)
def test_a_kernel_name_is_safe_in_c_python_and_paths(written, name):
    assert identifier(written) == name


def test_the_name_defaults_to_the_stem(read):
    assert read(CLEAN.removeprefix("name: net"), "my blur.v2.yaml").name == "my_blur_v2"


def test_backend_override():
    spec = {"input": {"shape": [4, 4]}, "ops": [{"op": "filter2d", "kernel": 3}]}
    assert (load(spec).backend, load(spec, "PVA").backend) == ("openmp", "pva")
    with pytest.raises(SpecError, match="backend: 'gpu' is not known"):
        load(spec, "gpu")


@pytest.mark.parametrize(
    ("clean", "typed", "remedy"),
    [
        ("kernel: 3", "kernel: (3, 3)", "square brackets"),
        ("kernel: 3", "kernel: 3,3", "square brackets"),
        ("kernel: 3", "weight: [[1 -2 1]]", "with commas"),
        ("kernel: 3", "weight: [[1, \u22122, 1]]", "U+2212"),
        ("padding: same", "padding: \u201csame\u201d", "U+201C"),
        ("op: cast", "op: ReLU", "`op: activation` and `activation: ReLU`"),
        ("name: net", "weights: {a: 1}", "the path of an .npz file"),
    ],
)
def test_habits_from_elsewhere_get_their_remedy(errors, clean, typed, remedy):
    assert remedy in errors(CLEAN.replace(clean, typed))[0]


def test_a_flood_of_small_mappings_is_refused(errors):
    (line,) = errors(CLEAN.replace("bias: true", f"bias: [{'{},' * 2_000_000}]", 1))
    assert "100,000 fields and mappings" in line


PORTS = """\
inputs:
  image: {shape: [4, H, W], layout: CHW}
  mask: {shape: [H, W]}
ops:
  - {op: pad, name: wide, padding: 2, border_value: 0}
  - op: slice
    name: half
    channels: [0, 2]
  - {op: slice, name: back, from: wide, like: mask}
outputs: [half, back]
"""


@pytest.mark.parametrize("typed", ["[None, 2]", "[~, 2.0, null]", "['0', -2]"])
def test_spellings_of_a_slice(read, typed):
    assert read(PORTS.replace("[0, 2]", typed)) == read(PORTS)


@pytest.mark.parametrize(
    ("clean", "typed", "message"),
    [
        ("[half, back]", "half, back", "outputs: expected a name, or a list of them, as in [a, b]"),
        ("[half, back]", "{a: half}", "outputs: expected a name, or a list of them"),
        ("[half, back]", "[{name: half}]", "outputs: expected just a name"),
        ("[0, 2]", "0:2", "for Python's 0:2, write [0, 2]"),
        ("[0, 2]", "[0:2]", "for Python's 0:2, write [0, 2]"),
        ("[0, 2]", "::-1", "write [null, null, -1]"),
        ("like: mask", "like: input", "named 'input'; choose from image, mask"),
        ("padding: 2", "padding: [1, 2, 3, 4]", "padding: expected one number, [height, width]"),
        ("border_value: 0", "border_value: -inf", "YAML writes .inf, -.inf"),
        ("border_value: 0", "value: 0", "did you mean 'border_value'?"),
        ("inputs:", "input:", ":1: input: holds inputs by name, so write `inputs`"),
        ("mask: {shape: [H, W]}", "shape: [H, W]", ":1: inputs: needs a name for each input"),
        ("mask: {", "my mask: {", ":3: inputs.my mask: 'my mask' can't name"),
    ],
)
def test_slips_in_ports_slices_and_pads(errors, clean, typed, message):
    (line,) = errors(PORTS.replace(clean, typed))
    assert message in line
