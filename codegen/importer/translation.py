"""Turns each node that touches the image into steps, or lists all that can't be."""

from collections.abc import Callable

from ..errors import SpecError
from . import arithmetic, convolutions, moves, views
from .facts import gather_facts
from .model import STANDARD_DOMAINS, Model
from .steps import (
    LooseEndError,
    Node,
    Parameter,
    Step,
    UnknownShapeError,
    UnsupportedError,
    Value,
    as_step,
)

_ACTIVATIONS = ("Relu", "LeakyRelu", "PRelu", "Clip", "Max", "Min", "Tanh", "Sigmoid", "Swish")
_TRANSLATORS: dict[str, Callable[[Node], Value]] = {
    "Conv": convolutions.conv,
    "ConvTranspose": convolutions.conv_transpose,
    "Pad": convolutions.pad,
    "Slice": convolutions.strip,
    "Concat": moves.concat,
    "BatchNormalization": arithmetic.batch_normalization,
    "Neg": arithmetic.negation,
    **dict.fromkeys(("Identity", "Dropout"), moves.identity),
    **dict.fromkeys(("DepthToSpace", "SpaceToDepth"), moves.block_shuffle),
    **dict.fromkeys(("Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten"), views.view),
    **dict.fromkeys(("Resize", "Upsample"), moves.resize),
    **dict.fromkeys(("Add", "Sum", "Sub", "Mul", "Div"), arithmetic.binary),
    **dict.fromkeys(("Cast", "CastLike"), arithmetic.cast),
    **dict.fromkeys(_ACTIVATIONS, arithmetic.activation),
}
_LOOSE_END = "supported only as part of a pixel shuffle, an unshuffle or a circular pad"


def translate(model: Model, image: Step) -> tuple[Step, list[str]]:
    """The step that gives the model's output from `image`, and notes for the user."""
    facts, odd = gather_facts(model)
    values: dict[str, Value] = {name: Parameter(name) for name in model.parameters}
    values[model.image.name] = image
    labels: dict[str, str] = {}
    refusals: dict[str, str] = {}  # by the node's output
    irregular = []
    read = {model.output, *(name for proto in model.nodes for name in proto.input)}
    for proto in model.nodes:
        node = Node(proto, facts, odd, values)
        labels[node.output] = node.label
        if all(node.output in known.values for known in facts):
            continue
        try:
            if proto.domain not in STANDARD_DOMAINS or node.kind not in _TRANSLATORS:
                if node.kind in ("Shape", "Size") and refusals:
                    raise UnknownShapeError
                raise UnsupportedError("convgen has no such op")
            for known in facts:
                if node.output in known.failures:
                    raise UnsupportedError(known.failures[node.output])
            if read.intersection(filter(None, proto.output[1:])):
                raise UnsupportedError("only its first output is supported")
            if not values.keys() & set(node.inputs):
                raise UnsupportedError("it makes a tensor too large to be a constant")
            images = (name for name in node.inputs if isinstance(values.get(name), Step))
            if any(len(node.shape(name)) != 4 for name in images):
                raise UnknownShapeError
            values[node.output] = _TRANSLATORS[node.kind](node)
        except UnsupportedError as error:
            refusals[node.output] = str(error)
        except LooseEndError as error:
            refusals[error.args[0]] = _LOOSE_END
        except UnknownShapeError:
            if not refusals:
                refusals[node.output] = "the shapes of its tensors can't be worked out"
        for name in filter(None, proto.output):
            values.setdefault(name, Step("unknown"))  # lets the nodes after it be judged
        if node.needs_round_sizes:
            irregular.append(node.label)
    try:
        output = as_step(model.output, values)
    except LooseEndError:
        refusals[model.output] = _LOOSE_END
    except UnsupportedError:
        raise SpecError("the model's output does not depend on its image") from None
    if refusals:
        lines = [
            f"  {label}: {refusals[name]}" for name, label in labels.items() if name in refusals
        ]
        raise SpecError("\n".join(["these nodes can't be imported:", *lines]))
    note = "The spec matches the model only at sizes that all its strides divide, because of"
    return output, [f"{note} {', '.join(irregular)}."] if irregular else []
