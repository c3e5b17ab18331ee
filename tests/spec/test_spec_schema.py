"""The JSON Schema agrees with the parser."""

import json
from pathlib import Path

import jsonschema
import pytest

from convgen.errors import SpecError
from convgen.ops import OPS, load
from convgen.spec import json_schema
from convgen.spec.reading import read_file

SCHEMA = json.loads(json.dumps(json_schema(OPS), allow_nan=False))
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)
CONV = {"op": "conv2d", "filters": 4, "kernel": 3}


def parses(spec):
    try:
        load(spec)
    except SpecError:
        return False
    return True


def test_it_is_a_schema_whose_defaults_are_valid():
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    for definition in SCHEMA["$defs"].values():
        for field in definition["properties"].values():
            if "default" in field:
                assert VALIDATOR.evolve(schema=field).is_valid(field["default"]), field


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[2].glob("specs/*.yaml")), ids=str)
def test_it_takes_the_examples(path):
    VALIDATOR.validate(read_file(path)[0])


@pytest.mark.parametrize(
    ("op", "is_valid"),
    [
        (CONV | {"op": "Conv2D", "kernel": "3x3", "padding": "SAME", "activation": "ReLU"}, True),
        (CONV | {"padding": [[0, 1], [2, 3]], "stride": [1, 2], "bias": "yes", "name": 1}, True),
        (CONV | {"activation": {"leaky_relu": "1e-2"}, "weight_layout": "hwio"}, True),
        (CONV | {"activation": {"clip": [0, 1]}, "from": "input", "groups": None}, True),
        ({"op": "filter2d", "weight": [["1/9", 2], [3, 4]], "output_dtype": "s16"}, True),
        ({"op": "pixel_shuffle", "scale": 2, "mode": "pytorch"}, True),
        ({"op": "add", "from": ["input", "input"]}, True),
        (CONV | {"strides": 2}, False),
        (CONV | {"kernel": 65536}, False),
        (CONV | {"padding": "full"}, False),
        (CONV | {"padding": [1, 1, 1, 1]}, False),
        (CONV | {"activation": "leaky_relu"}, False),
        (CONV | {"activation": {"clip": 1}}, False),
        (CONV | {"border": "pyramid"}, False),
        (CONV | {"op": "pool"}, False),
        ({"op": "upsample"}, False),
        ({"op": "pad", "padding": [1, [2, 3]], "border": "Edge"}, True),
        ({"op": "pad", "padding": 1, "border": "edges"}, False),
        ({"op": "pad", "padding": "same"}, False),
    ],
)
def test_it_takes_what_the_parser_takes(op, is_valid):
    spec = {"input": {"shape": [None, "H", -1, 4], "layout": "nhwc"}, "ops": [op]}
    assert (VALIDATOR.is_valid(spec), parses(spec)) == (is_valid, is_valid)
