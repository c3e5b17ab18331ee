"""Image files from writers that `run` does not use, each with the picture that it holds."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product

import imagecodecs
import numpy as np
import png
import tifffile
from PIL import ExifTags, Image, ImageCms

HEIGHT, WIDTH = 18, 35  # odd, and more than one tile and one interlacing block
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
GREY_PROFILE = PROFILE[:16] + b"GRAY" + PROFILE[20:]
# What a viewer does to the stored rows, for each orientation.
UPRIGHT = {
    1: lambda a: a,
    2: lambda a: a[:, ::-1],
    3: lambda a: np.rot90(a, 2),
    4: lambda a: a[::-1],
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a, -1),
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: lambda a: np.rot90(a),
}


@dataclass(frozen=True)
class Sample:
    name: str
    write: Callable  # takes a path
    pixels: np.ndarray  # height, width, channels: grey or RGB, then any alpha, not premultiplied
    tolerance: int = 0
    profile: bytes | None = None


def noise(channels, dtype="uint8", bits=None):
    random, shape = np.random.default_rng(channels), (HEIGHT, WIDTH, channels)
    if np.dtype(dtype).kind == "f":
        return random.uniform(-0.5, 1.5, shape).astype(dtype)
    limits = np.iinfo(dtype)
    return random.integers(limits.min, 2**bits if bits else limits.max + 1, shape, dtype)


def ramps(channels):
    """Smooth enough for a lossy format, and different in each direction."""
    rows, columns = np.mgrid[:HEIGHT, :WIDTH]
    planes = [30 + 4 * rows + 3 * columns, 200 - 3 * columns, 60 + 4 * rows, 255 - 5 * columns]
    return np.dstack(planes[:channels]).astype(np.uint8)


def widened(values, bits):
    """To 8 or 16 bits, so that white stays white."""
    dtype = np.uint8 if bits <= 8 else np.uint16
    return np.rint(values * (np.iinfo(dtype).max / (2**bits - 1))).astype(dtype)


def plane(pixels):
    return pixels[..., 0] if pixels.shape[2] == 1 else pixels


def write_png(path, pixels, chunks=(), **options):
    height, width, channels = pixels.shape
    kind = {"greyscale": channels < 3 and "palette" not in options, "alpha": channels % 2 == 0}
    writer = png.Writer(width, height, **{"bitdepth": 8 * pixels.itemsize} | kind | options)
    with path.open("wb") as file:
        writer.write(file, pixels.reshape(height, -1).tolist())
    header, *rest = png.Reader(bytes=path.read_bytes()).chunks()
    with path.open("wb") as file:
        png.write_chunks(file, [header, *chunks, *rest])


def write_tiff(path, pixels, orientation=1, **options):
    options.setdefault("photometric", "minisblack" if pixels.shape[2] < 3 else "rgb")
    if pixels.shape[2] in (2, 4) and options["photometric"] != "separated":
        options.setdefault("extrasamples", ["unassalpha"])
    is_planar = options.get("planarconfig") == "separate"
    data = np.moveaxis(pixels, 2, 0) if is_planar else plane(pixels)
    tifffile.imwrite(path, data, extratags=[(274, "H", 1, orientation)], metadata=None, **options)


def write_unmarked_tiff(path, pixels):
    """Without the tag that says what the fourth channel is, as OpenCV writes it."""
    write_tiff(path, pixels)
    tag, private = (struct.pack("<HHI", code, 3, 1) for code in (338, 65000))
    path.write_bytes(path.read_bytes().replace(tag, private, 1))


def write_pillow(path, pixels, mode=None, **options):
    image = Image.fromarray(plane(pixels))
    (image.convert(mode) if mode else image).save(path, **options)


def write_bytes(path, pixels, encode):
    path.write_bytes(encode(plane(pixels)))


def exif(orientation):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    return tags.tobytes()


def sample(name, write, stored, shown=None, tolerance=0, profile=None, **options):
    shown = stored if shown is None else shown
    return Sample(name, partial(write, pixels=stored, **options), shown, tolerance, profile)


def pngs():
    depths = {1: (1, 2, 4, 8, 16), 2: (8, 16), 3: (8, 16), 4: (8, 16)}
    for channels, interlace in product(depths, (False, True)):
        for bits in depths[channels]:
            stored = noise(channels, "uint8" if bits <= 8 else "uint16", bits)
            shown, name = widened(stored, bits), f"{channels}x{bits}{'-interlaced' * interlace}"
            write = partial(write_png, bitdepth=bits, interlace=interlace)
            yield sample(f"{name}.png", write, stored, shown)
            if channels % 2:
                key = stored[3, 4]
                alpha = widened((stored != key).any(axis=2), 1).astype(shown.dtype)
                keyed = np.dstack([shown, alpha * (1 if bits <= 8 else 257)])
                yield sample(f"{name}-key.png", write, stored, keyed, transparent=key.tolist())
    for bits, channels in product((1, 2, 4, 8), (3, 4)):
        palette, indices = noise(channels).reshape(-1, channels)[: 2**bits], noise(1, bits=bits)
        write = partial(write_png, bitdepth=bits, palette=[tuple(c) for c in palette.tolist()])
        yield sample(f"palette-{channels}x{bits}.png", write, indices, palette[indices[..., 0]])
    for gamma, dtype in product((0.25, 1 / 2.2, 1.0), ("uint8", "uint16")):
        yield sample(f"gamma-{gamma:.2}-{dtype}.png", write_png, noise(4, dtype), gamma=gamma)
    yield sample("background.png", write_png, noise(4), background=(1, 2, 3))
    significant = [(b"sBIT", struct.pack("3B", 13, 13, 13))]
    yield sample("significant-bits.png", write_png, noise(3, "uint16"), chunks=significant)
    for channels, profile in [(1, GREY_PROFILE), (3, PROFILE)]:
        chunks = [(b"iCCP", b"test\0\0" + imagecodecs.zlib_encode(profile, 0))]
        stored = noise(channels, "uint16")
        yield sample(f"profile-{channels}.png", write_png, stored, profile=profile, chunks=chunks)
    for turn, upright in UPRIGHT.items():
        stored, chunks = noise(3, "uint16"), [(b"eXIf", exif(turn).removeprefix(b"Exif\0\0"))]
        yield sample(f"turned-{turn}.png", write_png, stored, upright(stored), chunks=chunks)


def tiffs():
    for (turn, upright), channels in product(UPRIGHT.items(), (1, 4)):
        stored, name = noise(channels), f"turned-{turn}-{channels}.tif"
        yield sample(name, write_tiff, stored, upright(stored), orientation=turn)
    integers = ("uint8", "int8", "uint16", "int16", "uint32", "int32")
    for dtype, channels in product((*integers, "float16", "float32", "float64"), (1, 2, 3, 4)):
        yield sample(f"{channels}-{dtype}.tif", write_tiff, noise(channels, dtype))
    arrangements = {
        "planar": {"planarconfig": "separate"},
        "tiled": {"tile": (16, 16)},
        "planar-tiled": {"planarconfig": "separate", "tile": (16, 16), "compression": "zlib"},
        "big-endian": {"byteorder": ">", "rowsperstrip": 4, "compression": "zlib"},
        "bigtiff": {"bigtiff": True},
        "lzw": {"compression": "lzw", "predictor": True, "rowsperstrip": 5},
        "deflate": {"compression": "zlib", "predictor": True, "rowsperstrip": 5},
        "packbits": {"compression": "packbits"},
        "zstd": {"compression": "zstd"},
        "lzma": {"compression": "lzma"},
    }
    for (name, options), dtype in product(arrangements.items(), ("uint8", "uint16", "float32")):
        if dtype == "uint8" or name not in ("zstd", "lzma"):
            yield sample(f"{name}-{dtype}.tif", write_tiff, noise(3, dtype), **options)
    for bits in (1, 2, 4, 8, 10, 12, 14, 16):
        stored = noise(1, "uint8" if bits <= 8 else "uint16", bits)
        shown, slack = widened(stored, bits), int(8 < bits < 16)
        write = partial(write_tiff, bitspersample=bits)
        yield sample(f"{bits}-bit.tif", write, stored, shown, slack)
        yield sample(
            f"{bits}-bit-white.tif", write, stored, ~shown, slack, photometric="miniswhite"
        )
    stored = noise(1, "uint16")
    white = partial(write_tiff, photometric="miniswhite")
    for name in ("tiled", "deflate"):
        yield sample(f"white-{name}.tif", white, stored, ~stored, **arrangements[name])
        yield sample(f"white-{name}-8.tif", white, noise(1), ~noise(1), **arrangements[name])
    for dtype in ("uint8", "uint16"):
        stored = noise(2, dtype)
        shown = np.dstack([~stored[..., 0], stored[..., 1]])
        yield sample(f"white-alpha-{dtype}.tif", white, stored, shown)
    stored = noise(3, "uint16", 12)
    yield sample("12-bit-rgb.tif", write_tiff, stored, widened(stored, 12), 1, bitspersample=12)
    palette, indices = noise(3).reshape(-1, 3)[:256], noise(1)
    options = {"photometric": "palette", "colormap": palette.T.astype(np.uint16) * 257}
    yield sample("palette.tif", write_tiff, indices, palette[indices[..., 0]], **options)
    for dtype in ("uint8", "uint16"):
        inks, full = noise(4, dtype), np.iinfo(dtype).max
        shown = np.rint((full - inks[..., :3]) * (1 - inks[..., 3:] / full)).astype(dtype)
        yield sample(f"cmyk-{dtype}.tif", write_tiff, inks, shown, 1, photometric="separated")
    stored, options = np.dstack([~ramps(3), 0 * ramps(1), noise(1)]), {"planarconfig": "contig"}
    yield sample("cmyk-spare.tif", write_tiff, stored, ramps(3), photometric="separated", **options)
    straight = ramps(4)
    stored = straight.copy()
    stored[..., :3] = np.rint(straight[..., :3] * (straight[..., 3:] / 255))
    yield sample("premultiplied.tif", write_tiff, stored, straight, 2, extrasamples=["assocalpha"])
    spare = {"extrasamples": ["unspecified"]}
    yield sample("spare-channel.tif", write_tiff, noise(4), noise(4)[..., :3], **spare)
    for name, stored in [
        ("dark", noise(4) // 2 + np.uint8([0, 0, 0, 128])),
        ("float", noise(4, "f")),
    ]:
        yield sample(f"unmarked-alpha-{name}.tif", write_unmarked_tiff, stored)
    for dtype in ("uint16", "int16", "float32"):
        yield sample(f"zstd-grey-{dtype}.tif", write_tiff, noise(1, dtype), compression="zstd")
    stored, options = noise(1), {"compression": "lzma", "orientation": 6}
    yield sample("lzma-turned.tif", write_tiff, stored, UPRIGHT[6](stored), **options)
    yield sample("profile.tif", write_tiff, noise(3, "uint16"), profile=PROFILE, iccprofile=PROFILE)
    yield sample("jpeg.tif", write_tiff, ramps(3), tolerance=8, compression="jpeg")
    yield sample(
        "ycbcr.tif", write_pillow, ramps(3), tolerance=3, mode="YCbCr", compression="tiff_lzw"
    )
    yield sample("lab.tif", write_pillow, ramps(3), tolerance=8, mode="LAB")
    bilevel = widened(noise(1, bits=1), 1)
    yield sample("fax.tif", write_pillow, bilevel, mode="1", compression="group4")


def jpegs():
    write = partial(write_pillow, quality=98)
    for turn, upright in UPRIGHT.items():
        yield sample(f"turned-{turn}.jpg", write, ramps(3), upright(ramps(3)), 6, exif=exif(turn))
    for subsampling, progressive in product((0, 1, 2), (False, True)):
        options = {"subsampling": subsampling, "progressive": progressive}
        yield sample(f"{subsampling}-{progressive}.jpg", write, ramps(3), tolerance=6, **options)
    yield sample("grey.jpg", write, ramps(1), tolerance=2)
    yield sample("rgb.jpg", write, ramps(3), tolerance=2, keep_rgb=True)
    yield sample("cmyk.jpg", write, ramps(3), tolerance=3, mode="CMYK")
    yield sample("profile.jpg", write, ramps(3), None, 6, PROFILE, icc_profile=PROFILE)


def others():
    jpeg2000 = partial(imagecodecs.jpeg2k_encode, codecformat="jp2", reversible=True)
    for channels, dtype in [*product((1, 3, 4), ("uint8", "uint16")), (2, "uint8")]:
        yield sample(
            f"{channels}-{dtype}.jp2", write_bytes, noise(channels, dtype), encode=jpeg2000
        )
    for bits, dtype in [(4, "uint8"), (12, "uint16")]:
        stored, encode = noise(3, dtype, bits), partial(jpeg2000, bitspersample=bits)
        yield sample(
            f"{bits}-bit.jp2", write_bytes, stored, widened(stored, bits), 1, encode=encode
        )
    yield sample("cmyk.jp2", write_pillow, noise(3), mode="CMYK")
    yield sample("pillows-2.jp2", write_pillow, noise(2))
    for bits in (10, 16):
        stored, header = noise(3, "uint16", bits), b"P6 %d %d %d\n" % (WIDTH, HEIGHT, 2**bits - 1)
        encode = partial(lambda header, pixels: header + pixels.astype(">u2").tobytes(), header)
        yield sample(
            f"{bits}-bit.ppm", write_bytes, stored, widened(stored, bits), 1, encode=encode
        )
    yield sample("float.pfm", write_pillow, noise(1, "float32"))
    bilevel = widened(noise(1, bits=1), 1)
    for suffix in ("pbm", "bmp", "pcx", "xbm", "msp", "tga", "im"):
        yield sample(f"bilevel.{suffix}", write_pillow, bilevel, mode="1")
    for suffix, counts in {
        "bmp": (1, 3),
        "dib": (1, 3),
        "dds": (1, 2, 3, 4),
        "im": (1, 2, 3, 4),
        "j2k": (1, 2, 3, 4),
        "pcx": (1, 3),
        "pnm": (1, 3),
        "qoi": (3, 4),
        "sgi": (1, 3, 4),
        "tga": (1, 2, 3, 4),
    }.items():
        for channels in counts:
            yield sample(f"{channels}.{suffix}", write_pillow, noise(channels))
    for suffix in ("gif", "bmp", "tga", "pcx", "blp"):
        few = noise(3, bits=1) * 255
        yield sample(f"palette.{suffix}", write_pillow, few, mode="P")
    few = noise(4, bits=1) * 255
    yield sample("transparent.gif", write_pillow, few)
    yield sample(
        "4.ico", write_pillow, noise(4), sizes=[(WIDTH // 2, HEIGHT // 2), (WIDTH, HEIGHT)]
    )
    for channels in (3, 4):
        write = partial(write_pillow, lossless=True, exact=True, quality=100)
        stored = ramps(channels)
        for suffix, slack in [("webp", 0), ("avif", 6)]:
            options = {"exif": exif(6), "icc_profile": PROFILE}
            name, shown = f"{channels}.{suffix}", UPRIGHT[6](stored)
            yield sample(name, write, stored, shown, slack, PROFILE, **options)


SAMPLES = [*pngs(), *tiffs(), *jpegs(), *others()]
