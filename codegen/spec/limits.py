"""How large a spec may be. Anything larger is refused before work is spent on it."""

SPEC_BYTES = 8 * 2**20  # with aliases expanded
NESTING = 16
OPS = 2000
FIELDS = 100_000  # mappings and their keys, which take far more memory than their bytes
SCALE = 1e12  # of a quantised tensor, and its inverse: their ratios stay within float32
KERNEL_SIDE = 255
FILTER_SIDES = {1: 65_535, 2: 2047, 3: 2047}  # by the rank
FFT_SPAN = 4095  # of a kernel, with its dilation
POOL_SPAN = 65_535  # with its dilation
TENSOR_ELEMENTS = 2**40
CHANNELS = 2**20
FIELD_VALUE = 2**31 - 1  # a stride, a padding and the like
PORTS = 64  # inputs, and outputs
SIZE_STEPS = 100  # roundings and clamps between a named extent and a tensor's size
NAME_LENGTH = 128
MISTAKES = 100  # reported at once

TOO_LARGE = (
    f"the spec is larger than the limit of {SPEC_BYTES >> 20} MiB, with aliases expanded; "
    "keep large weights in a `weights` file"
)
TOO_DEEP = f"lists and mappings are nested more than {NESTING} deep"
TOO_MANY_FIELDS = f"there are more than the limit of {FIELDS:,} fields and mappings"
TOO_MANY_OPS = f"there are more than the limit of {OPS:,} ops; split the spec"
TOO_MANY_SIZE_STEPS = (
    f"its size takes more than the limit of {SIZE_STEPS} roundings to work out; give the input's "
    "sizes as numbers"
)
