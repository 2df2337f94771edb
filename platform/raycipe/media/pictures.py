"""Still pictures, sized for a frame encoder."""

import io

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from raycipe.errors import UserError
from raycipe.storage.location import Location
from raycipe_models.corpus import EncoderInfo

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".avif")
# Pillow knows many more, and hands some of them to other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF")


class BadPicture(UserError):
    """The file is there, and holds no usable picture."""


def read_picture(location: Location, info: EncoderInfo) -> np.ndarray:
    """Upright RGB uint8 `[size, size, 3]`, stretched or cropped as the encoder wants it."""
    data = location.read_bytes()
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as opened:
            picture = _rgb(ImageOps.exif_transpose(opened))
    except UnidentifiedImageError:
        fault = f"is not a picture. Save it as one of {', '.join(_FORMATS)}" if data else "is an empty file"
        raise BadPicture(f"{location} {fault}") from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise BadPicture(f"{location} is damaged or too large: {error}") from None
    size = (int(info.preprocessing["frame_size"]),) * 2
    resample = Image.Resampling(int(info.preprocessing.get("frame_resample", Image.Resampling.BILINEAR)))
    if info.preprocessing["frame_fit"] == "crop":
        return np.array(ImageOps.fit(picture, size, resample))
    return np.array(picture.resize(size, resample))


def _rgb(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith("I;16"):  # `convert` would clip these to white
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture.convert("RGB")
