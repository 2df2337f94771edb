import numpy as np
import pytest
from PIL import Image

from raycipe.media.pictures import BadPicture, read_picture
from raycipe.storage.location import locate
from raycipe_models.corpus import EncoderInfo

STRIPES = np.eye(3, dtype=np.uint8)[None].repeat(12, 0).repeat(12, 1) * 255
"""Red, green and blue squares side by side."""


def read(path, fit="stretch"):
    return read_picture(locate(path), EncoderInfo(name="any", preprocessing={"frame_size": 12, "frame_fit": fit}))


def test_a_picture_is_stretched_or_cropped_to_its_centre(tmp_path):
    Image.fromarray(STRIPES).save(file := tmp_path / "a.png")
    assert read(file).shape == read(file, "crop").shape == (12, 12, 3)
    assert read(file)[5, [0, 5, 11]].argmax(1).tolist() == [0, 1, 2]
    assert read(file, "crop")[5, [0, 5, 11]].argmax(1).tolist() == [1, 1, 1]


def test_a_phone_picture_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(STRIPES)).save(file := tmp_path / "a.JPG", exif=exif)
    assert read(file)[5, [0, 5, 11]].argmax(1).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("mode", "colour", "expected"), [("L", 90, 90), ("I;16", 90 << 8, 90), ("RGBA", (0, 0, 0, 0), 255)]
)
def test_grey_and_transparent_pictures_become_rgb(tmp_path, mode, colour, expected):
    Image.new(mode, (5, 7), colour).save(file := tmp_path / "a.png")
    np.testing.assert_array_equal(read(file), np.full((12, 12, 3), expected, np.uint8), strict=True)


def test_faults_name_the_file_and_the_cause(tmp_path):
    Image.fromarray(STRIPES).save(file := tmp_path / "a.bmp")
    for data, cause in (file.read_bytes()[:200], "is damaged"), (b"<html>", "is not a picture"), (b"", "is an empty"):
        file.write_bytes(data)
        with pytest.raises(BadPicture, match=f"a.bmp {cause}"):
            read(file)
