"""The classes of cases, each with its goals."""

from .convolutions import BOUND, DENSE, NARROW, SMALL_DENSE
from .filters import BOUND_FILTERS, FILTERS, GAUSSIANS, PVA
from .firs import FIRS, VOLUME_GAUSSIANS
from .large_kernels import HARD_DATA, KERNEL_SIDES, LARGE_KERNELS
from .models import MOSTLY_3X3, OTHER_MODELS, RESTORATION
from .networks import NETWORKS
from .opencv import OPENCV
from .quantized import INT8_3X3, OTHER_INT8
from .ranks import SIGNALS, VOLUMES
from .shuffles import SHUFFLES

CLASSES = {
    each.name: each
    for each in (
        DENSE,
        SMALL_DENSE,
        NARROW,
        BOUND,
        NETWORKS,
        RESTORATION,
        MOSTLY_3X3,
        OTHER_MODELS,
        SIGNALS,
        VOLUMES,
        INT8_3X3,
        OTHER_INT8,
        FILTERS,
        GAUSSIANS,
        OPENCV,
        LARGE_KERNELS,
        HARD_DATA,
        KERNEL_SIDES,
        FIRS,
        VOLUME_GAUSSIANS,
        BOUND_FILTERS,
        PVA,
        SHUFFLES,
    )
}
