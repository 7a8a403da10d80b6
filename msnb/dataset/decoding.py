"""From the bytes of an image file to its pixels, through Pillow."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow reads many more. Some of those run other programs, and none is used for data sets.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")


def opened(file: str | BinaryIO) -> Image:
    """Reads only the header. The format is what the bytes say, whatever the file is called."""
    from PIL import Image

    return Image.open(file, formats=_FORMATS)


def decoded(data: Any, mode: str | None = "RGB") -> Image:
    """The image in Pillow's `mode`: by default 8 bits each of red, green and blue, whatever the file has."""
    from PIL import Image, UnidentifiedImageError

    array = np.asarray(data)
    if not np.issubdtype(array.dtype, np.bytes_) and (array.ndim != 1 or array.dtype != np.uint8):
        raise TypeError(
            f"decoding needs the bytes of a file, as uint8[n], and this is {array.dtype}{list(array.shape)}. "
            "Has it been decoded already?"
        )
    name = getattr(data, "path", None) or "the image"
    contents = data if isinstance(data, bytes) else array.tobytes()
    try:
        image = opened(io.BytesIO(contents))
        image.load()
    except UnidentifiedImageError:
        cause = f"it is not an image, or is damaged: it begins with {contents[:12]!r}"
        raise ValueError(f"cannot decode {name}: {cause if contents else 'it is empty'}") from None
    except (OSError, SyntaxError, ValueError, EOFError, Image.DecompressionBombError) as error:
        raise ValueError(f"cannot decode {name}: it is damaged, cut short or too large ({error})") from None
    if image.mode == "P":
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    if mode is None:
        return image
    if image.mode in ("I", "F") and not (image.mode == "I" and image.format == "PPM"):
        raise ValueError(f"cannot decode {name}: its pixels have 32 bits, which have no one scale to 8")
    if image.mode.startswith("I"):  # Pillow would clip 16 bits, and so turn the image white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image.convert(mode)
