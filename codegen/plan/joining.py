"""Makes one stage of a reader and the writers of its first source, if nothing else reads that."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence

from .stage import Stage
from .views import Buffer, View


def join_stages(
    stages: Sequence[Stage],
    views: Mapping[str, View],
    joined: Callable[[Sequence[Stage], Stage], Stage | None],
) -> tuple[Stage, ...]:
    """`joined` takes the writers and the reader, and gives None to leave them apart."""
    reads = Counter(views[each.tensor.name].buffer for stage in stages for each in stage.sources)
    kept: dict[int, Stage] = {}
    writers: dict[Buffer, list[int]] = defaultdict(list)
    for index, stage in enumerate(stages):
        for view in (views[source.tensor.name] for source in stage.sources[:1]):
            own = writers[view.buffer]
            is_private = view.is_all and view.buffer.port is None and reads[view.buffer] == 1
            if own and is_private and (whole := joined([kept[n] for n in own], stage)):
                stage = whole
                for each in own:
                    del kept[each]
        kept[index] = stage
        writers[views[stage.output.name].buffer].append(index)
    return tuple(kept.values())
