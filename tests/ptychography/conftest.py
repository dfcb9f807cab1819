import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter

# Pen strokes in a 28 x 28 box, so that the shipped generator is tested where no digits are at hand.
STROKES = (
    [(8, 8), (19, 7), (16, 13), (12, 22)],
    [(16, 5), (14, 13), (12, 22)],
    [(14, 6), (9, 10), (8, 18), (12, 22), (17, 19), (19, 10), (14, 6)],
    [(11, 6), (8, 15), (19, 14), (17, 7), (16, 23)],
)


def drawn_digit(stroke):
    image = Image.new("L", (112, 112))
    ImageDraw.Draw(image).line([(4 * x, 4 * y) for x, y in stroke], 255, 10, "curve")
    return np.asarray(image.filter(ImageFilter.GaussianBlur(1)).reduce(4))


@pytest.fixture(scope="session")
def digits(tmp_path_factory):
    path = tmp_path_factory.mktemp("digits") / "digits.npz"
    np.savez(path, images=[drawn_digit(stroke) for stroke in STROKES])
    return path
