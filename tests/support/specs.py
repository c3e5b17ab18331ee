"""Small specs for tests of everything but the kernels. Shared, so that each compiles once."""

import yaml

SCALE = {
    "name": "scale",
    "input": {"shape": ["N", 2, "H", "W"], "layout": "NCHW"},
    "ops": [{"op": "affine", "name": "a", "weight": True}],
}
BLUR = {
    "name": "blur",
    "input": {"shape": ["H", "W"]},
    "ops": [{"op": "conv2d", "filters": 1, "weight": [[1, 2, 1], [2, 4, 2], [1, 2, 1]]}],
}
INVERT = {
    "name": "invert",
    "input": {"shape": ["H", "W", 3], "layout": "HWC", "dtype": "uint8"},
    "ops": [
        {"op": "cast", "dtype": "float32"},
        {"op": "affine", "weight": -1, "bias": 255},
        {"op": "cast", "dtype": "uint8"},
    ],
}


def saved(folder, spec, **fields):
    """The path of `spec`, with `fields` changed, as a file."""
    path = folder / f"{spec['name']}.yaml"
    folder.mkdir(exist_ok=True)
    path.write_text(yaml.safe_dump(spec | fields, sort_keys=False))
    return path
