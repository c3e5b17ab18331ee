"""Plays the threads of templates/support/team.h through rounds whose boxes have been timed."""

import heapq
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

Boxes = Sequence[Sequence[float]]  # a round's seconds, by owner and turn


@dataclass(frozen=True)
class Costs:
    """In seconds."""

    transfer: float  # of a cache line from one core to another
    patience: float  # how long a thread waits before it looks for others' boxes


def round_seconds(boxes: Boxes, threads: int, costs: Costs) -> float:
    """Until every thread knows that the round is over. No two transfers of a line overlap."""
    if threads == 1:
        return sum(map(sum, boxes))
    waiting = [deque(turns) for turns in boxes]
    # When each thread next looks at an owner's counter, and how many it has passed.
    looks = [(0.0, thread, 0) for thread in range(threads)]
    ends = []
    while looks:
        now, thread, passed = heapq.heappop(looks)
        if (passed or thread < len(boxes)) and (turns := waiting[(thread + passed) % len(boxes)]):
            ends.append(now + costs.transfer + turns.popleft())
            heapq.heappush(looks, (ends[-1], thread, passed))
        elif passed < len(boxes) and any(waiting):
            delay = costs.transfer if passed else costs.patience
            heapq.heappush(looks, (now + delay, thread, passed + 1))
    return _meeting_end(ends, threads, costs)


def call_seconds(threads: int, costs: Costs) -> float:
    """OpenMP's own two meetings, at the start and at the end."""
    return 2 * _meeting_end([0.0] * threads, threads, costs) if threads > 1 else 0


def _meeting_end(arrivals: Sequence[float], threads: int, costs: Costs) -> float:
    """Each arrival takes the shared count, and those who wait take it back. Then all read it."""
    now = 0.0
    for arrival in sorted(arrivals):
        now = max(now, arrival) + 2 * costs.transfer
    return now + (threads - 1) * costs.transfer
