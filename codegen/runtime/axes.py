"""The spatial axes of a signal, an image and a volume. Their count is a tensor's rank."""

LETTERS = {1: "W", 2: "HW", 3: "DHW"}
NAMES = {1: ("length",), 2: ("height", "width"), 3: ("depth", "height", "width")}
KINDS = {1: "signal", 2: "image", 3: "volume"}


def spatial(layout: str) -> str:
    """The letters of its spatial axes."""
    return "".join(letter for letter in layout if letter in LETTERS[3])


def name_of(letter: str, layout: str) -> str:
    rank = len(spatial(layout))
    names = dict(zip(LETTERS[rank], NAMES[rank], strict=True))
    return (names | {"N": "batch", "C": "channels"})[letter]


def listed(rank: int) -> str:
    """As in "height and width"."""
    *first, last = NAMES[rank]
    return " and ".join(filter(None, [", ".join(first), last]))


def padded(shape: tuple[int, ...], length: int) -> tuple[int, ...]:
    """With ones in front, as NumPy broadcasts it."""
    return (1,) * (length - len(shape)) + shape
