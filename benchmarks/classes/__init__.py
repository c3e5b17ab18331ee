"""The classes of cases, each with its goals."""

from .convolutions import BOUND, DENSE, NARROW, SMALL_DENSE
from .filters import BOUND_FILTERS, FILTERS, GAUSSIANS, PVA
from .networks import NETWORKS
from .shuffles import SHUFFLES

CLASSES = {
    each.name: each
    for each in (
        DENSE,
        SMALL_DENSE,
        NARROW,
        BOUND,
        NETWORKS,
        FILTERS,
        GAUSSIANS,
        BOUND_FILTERS,
        PVA,
        SHUFFLES,
    )
}
