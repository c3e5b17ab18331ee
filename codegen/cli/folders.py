"""`run` on every image and .npy file of a folder."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from typer import Exit

from ..errors import Error
from ..runtime.weights import brief
from . import images
from .applying import Applier
from .arrays import is_npy
from .console import BAD_INPUT, complain, note, progress, report
from .overlap import team_for
from .stopping import stoppable

_MOST_NAMED = 3


def apply_to_folders(
    applier: Applier,
    inputs: Sequence[Path],
    outputs: Sequence[Path],
    suffix: str | None,
    threads: int | None,
) -> None:
    """The first folder of `inputs` names the files. An input that is a file serves them all."""
    suffix = suffix and "." + suffix.removeprefix(".")
    if suffix and not is_npy(example := Path(f"FILE{suffix}")):
        images.output_format(example, applier.graph.rank)
    _check_outputs(inputs, outputs)
    listings = {folder: _listing(folder) for folder in inputs if folder.is_dir()}
    leader = next(iter(listings))
    files = [file for namesakes in listings[leader].values() for file in namesakes]
    # A row of values, such as a classifier's scores, is no image.
    suffixes = [".npy" if port.tensor.flat else suffix for port in applier.graph.outputs]
    cpus = applier.cpus(threads)
    workers = team_for(cpus, len(files)).workers
    # The last few files leave some workers idle, so their kernels get those CPUs.
    last_round = range(len(files) - len(files) % workers, len(files))

    def apply(index: int, file: Path) -> str:
        """Returns what went wrong, if anything."""
        team = team_for(cpus, len(last_round if index in last_round else files))
        try:
            if any(suffixes):  # namesakes would get one output
                _only_file(leader, listings[leader], file, any_suffix=True)
            if not (all(suffixes) or is_npy(file) or file.suffix.lower() in images.FORMATS):
                raise Error(f"{file} is in a format that is only read; add --format png")
            sources = [_only_file(p, listings[p], file) if p in listings else p for p in inputs]
            targets = [
                (folder / file.name).with_suffix(own or file.suffix)
                for folder, own in zip(outputs, suffixes, strict=True)
            ]
            applier.files(sources, targets, team.threads)
        except (Error, OSError) as error:
            return str(error)
        except MemoryError:
            return f"{file}: out of memory; try fewer --threads"
        return ""

    def apply_all(advance: Callable[[], None]) -> list[str]:
        problems: list[str] = []
        with ThreadPoolExecutor(workers) as pool:
            for done in as_completed(pool.submit(apply, *each) for each in enumerate(files)):
                if problem := done.result():
                    if problem not in problems[-1:]:  # a mistake in the spec's range, say
                        complain(problem)
                    problems.append(problem)
                advance()
        return problems

    failed = len(stoppable(progress(applier.graph.name, len(files)), apply_all))
    count = f"{len(files) - failed} of {len(files)}" if failed else str(len(files))
    report(f"wrote {count} file{'s' * (len(files) > 1)} to {' and '.join(map(str, outputs))}")
    if failed:
        raise Exit(BAD_INPUT)


def _check_outputs(inputs: Sequence[Path], outputs: Sequence[Path]) -> None:
    for folder in outputs:
        if folder.is_dir():
            if any(path.is_dir() and folder.samefile(path) for path in inputs):
                raise Error(f"the results would replace the files in {folder}; choose another -o")
        elif folder.exists() or is_npy(folder) or images.is_image_name(folder):
            raise Error(f"the input is a folder, so -o names one too, and not a file as {folder}")


def _listing(folder: Path) -> dict[str, list[Path]]:
    """Its images and .npy files, by their names without the suffix."""
    listing: dict[str, list[Path]] = defaultdict(list)
    others = []
    for path in sorted(path for path in folder.iterdir() if not path.name.startswith(".")):
        if (is_npy(path) or images.is_image_name(path)) and (path.is_file() or not path.exists()):
            listing[path.stem].append(path)
        else:
            others.append(path.name)
    if not listing:
        raise Error(f"{folder} holds no image and no .npy file")
    if others:
        note(f"not images, and left out of {folder}: {brief(others, _MOST_NAMED)}")
    return dict(listing)


def _only_file(
    folder: Path, listing: Mapping[str, Sequence[Path]], like: Path, any_suffix: bool = False
) -> Path:
    """The file with the name of `like`, or else the one that differs only in its suffix."""
    namesakes = listing.get(like.stem, ())
    if (same := folder / like.name) in namesakes and not any_suffix:
        return same
    if not namesakes:
        raise Error(f"{folder} has no file to go with {like}")
    if namesakes[1:]:
        raise Error(f"{' and '.join(map(str, namesakes))} share a name; rename one")
    return namesakes[0]
