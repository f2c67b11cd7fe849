"""A picture that fits one of TensorBoard's image cards. Pillow draws it, many times faster than Matplotlib."""

import functools
import io
import re
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from train.views.fonts import font_file

WIDTH, HEIGHT = 300, 215
"""The room in a card at its narrowest. TensorBoard shrinks a larger picture by dropping pixels, which spoils text."""
GREY, RULE = (90, 90, 90), (222, 222, 222)

Colour = tuple[int, ...] | str


@functools.cache
def _font(size: int, bold: bool = False) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(font_file(bold), size, layout_engine=ImageFont.Layout.BASIC)


@functools.lru_cache(maxsize=4096)
def text_width(text: str, size: int, bold: bool = False) -> float:
    return _font(size, bold).getlength(text)


def words(text: str) -> list[str]:
    """Each with the space, hyphen or equals sign after it, where a line may be broken."""
    return re.findall(r"[^ =-]*[ =-]|[^ =-]+", text)


def wrapped(text: str, width: float, size: int) -> list[str]:
    """Lines no wider than `width`. A word is broken only if it is wider than that."""
    lines = [""]
    for word in words(text):
        for piece in [word] if text_width(word.strip(), size) <= width else word:
            if lines[-1] and text_width((lines[-1] + piece).strip(), size) > width:
                lines.append("")
            lines[-1] += piece
    return [line.strip() for line in lines]


class Sheet:
    """Starts with a title and a grey note under it. `top` is where the free room begins."""

    def __init__(self, title: str, note: str) -> None:
        self.image = Image.new("RGB", (WIDTH, HEIGHT), "white")
        self.draw = ImageDraw.Draw(self.image)
        if text_width(title, 12, bold=True) <= WIDTH:
            self.text(0, 0, title, 12, "la", bold=True)
            self.top = 15
        else:
            lines = wrapped(title, WIDTH, 10)[:4]
            self.lines(0, 6 * len(lines), lines, 10, "l")
            self.top = 12 * len(lines) + 1
        self.text(0, self.top, note, 9, "la", GREY)
        self.top += 13

    def text(
        self,
        x: float,
        y: float,
        text: str,
        size: int,
        anchor: str = "mm",
        colour: Colour = "black",
        bold: bool = False,
    ) -> None:
        """`anchor` says which point of the text is at (x, y): left, middle or right, then ascender or middle."""
        self.draw.text((round(x), round(y)), text, colour, _font(size, bold), anchor)

    def lines(self, x: float, middle: float, lines: Sequence[str], size: int, align: str = "m") -> None:
        for index, line in enumerate(lines):
            self.text(x, middle + (index - (len(lines) - 1) / 2) * (size + 1), line, size, f"{align}m")

    def png(self) -> bytes:
        file = io.BytesIO()
        self.image.save(file, "PNG", compress_level=1)
        return file.getvalue()
