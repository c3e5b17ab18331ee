"""What the words of `explain --details` mean."""

import json
import re

from ..console import print_table

# A line is shown if one of its words occurs.
_MEANINGS = {
    "core": "The code of a stage.",
    "direct": "Sums each output's products one after another.",
    "im2col": "Copies the windows into a matrix, as Caffe does, and multiplies that.",
    "winograd": "F(m, r) gives m outputs of a kernel of r taps with fewer multiplications.",
    "fft": "Multiplies Fourier transforms, whose cost hardly grows with the kernel.",
    "transform": "The size of each Fourier transform.",
    "box": "Adds up equal weights' windows as running sums, whatever their size.",
    "passes_across": "How often such a filter goes along a row.",
    "partial, joined": "A sum over the image is made in pieces, which a second stage joins.",
    "table": "Looks up each 8-bit value's result among all 256.",
    "lanes, lanes_hold": "The places of a vector register, and what is spread over them.",
    "elementwise": "Works on each value alone.",
    "shuffles": "Instructions that rearrange a vector's bytes.",
    "taps": "The kernel's size: its depth if over 1, then down and across. A signal is one row.",
    "phases": "The pixels that one position writes, in a shuffle or a transposed convolution.",
    "tile": "The outputs that are summed in registers at once.",
    "block, piece, strip_pixels": "The part of the image that is worked on while it is in a cache.",
    "channels_in_a_vector": "Input channels that share a register, where the filters leave room.",
    "weights_transformed_for": "How long Winograd's larger form of the weights is kept.",
    "store": "Whether sums go straight to the output, or are staged in a small buffer first.",
    "steps": "What is done to each value before it is stored, such as a bias and an activation.",
    "computes_in, accumulator": "The type that the arithmetic is done in.",
    "estimates": "The methods that the planner compared. It takes the one with the fewest cycles.",
    "cycles_per_pixel, cycles_per_element": "The cycles that the planner expects of one thread.",
    "products_per_image": "The multiplications that the method needs.",
    "separable": "The filter is a column times a row, so it takes two short passes.",
    "terms": "The most products of a column and a row that a filter adds up.",
    "sparse": "The code walks a list of the weights that are not zero.",
    "split_bits": "If not 0, integer sums are kept in two parts, so that neither overflows.",
    "fused": "Both passes of such a filter happen in registers.",
    "in_place": "The filter reads the image where it lies, with no converted copy.",
    "instruction, instructions": "How integers are multiplied; see docs/algorithms.md.",
    "multiplies_per_vector": "Such instructions for a vector of outputs, in each pass.",
    "fallbacks": "Methods for bound weights that don't suit the first.",
    "qbits, row_qbits, slice_qbits": "The bits that integer sums are shifted by, with rounding.",
    "error_steps": "The most that a result differs from the exact one, in steps of the output.",
    "scratch_bytes": "Memory for each thread.",
    "packed_bytes": "The weights, in the order that the code reads them.",
    "buffers": "The tensors between the stages.",
    "planar, interleaved": "Each channel has its own rows; or a pixel's channels lie side by side.",
    "slot, whole": "Buffers of one slot share their memory. A whole one holds all its rows.",
    "lag_rows, kept_rows": "How far a buffer runs behind the first; rows that later bands read.",
    "views": "Tensors that are some channels of another, and so need no copy.",
    "segments, bands": "Stages that rows pass through together; the rows that do so at once. "
    "A signal's rows are its samples, and a volume's its slices.",
    "in_depth": "The stage works along a volume's depth, and leaves the height and width alone.",
    "halfway": "A volume between the stage for its depth and the one for its height and width.",
    "caffe": "The sizes and offsets that Caffe's convolution layer would have, under its names.",
    "vmem, superbank": "The PVA's local memory, and its parts; see the manual's page on the PVA.",
}


def meanings_of(text: str) -> list[tuple[str, str]]:
    used = set(re.findall(r"\w+", text))
    return [row for row in _MEANINGS.items() if used.intersection(row[0].split(", "))]


def print_glossary(plans: object) -> None:
    print_table("Words", ("", ""), meanings_of(json.dumps(plans)))
