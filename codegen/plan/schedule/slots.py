"""Which buffers are whole, and which share their memory."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..segments import typical_bytes
from ..stage import Stage
from ..views import Buffer, View
from .bands import Bands, Pace


@dataclass(frozen=True)
class Storage:
    buffer: Buffer
    segment: int | None = None  # the only one that uses it; None if it is whole
    slot: int = -1  # buffers of one slot share their memory
    pace: Pace = field(default_factory=Pace)


def share_slots(
    runs: Sequence[Sequence[Stage]], bands: Sequence[Bands | None], views: Mapping[str, View]
) -> list[Storage]:
    """Buffers that are never live at once share a slot."""
    uses: dict[Buffer, list[tuple[int, int]]] = defaultdict(list)  # segment, and stage in it
    for number, run in enumerate(runs):
        for index, stage in enumerate(run):
            for tensor in stage.tensors:
                if (buffer := views[tensor.name].buffer).port is None:
                    uses[buffer].append((number, index))
    segment_of: dict[Buffer, int | None] = {}
    events = []
    for order, (buffer, (first, *others)) in enumerate(uses.items()):
        last, own = max([first, *others]), bands[first[0]]
        is_local = first[0] == last[0] and (own is None or buffer in own.buffers)
        segment_of[buffer] = first[0] if is_local else None
        if not is_local:  # every band of its first and last segment uses it
            first, last = (first[0], -1), (last[0], len(runs[last[0]]))
        events += [(first, False, order, buffer), (last, True, order, buffer)]
    slots: dict[Buffer, int] = {}
    free: dict[bool, list[int]] = defaultdict(list)  # whole buffers keep to slots of their own
    sizes: list[float] = []  # of each slot
    for _, is_end, _, buffer in sorted(events):
        pool = free[segment_of[buffer] is None]
        if is_end:
            pool.append(slots[buffer])
            continue
        size = typical_bytes(buffer.tensor)
        if not pool:
            pool.append(len(sizes))
            sizes.append(size)
        # The least that holds it, or else the largest. Of like ones, the last freed is in cache.
        slot = min(reversed(pool), key=lambda slot: (sizes[slot] < size, abs(sizes[slot] - size)))
        pool.remove(slot)
        slots[buffer], sizes[slot] = slot, max(sizes[slot], size)

    def storage_of(buffer: Buffer) -> Storage:
        segment = segment_of[buffer]
        own = None if segment is None else bands[segment]
        return Storage(buffer, segment, slots[buffer], own.buffers[buffer] if own else Pace())

    return [storage_of(buffer) for buffer in sorted(uses, key=slots.__getitem__)]
