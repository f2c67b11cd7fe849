"""The font of pictures that are drawn without Matplotlib."""

import functools
from importlib import metadata


@functools.cache
def font_file(bold: bool = False) -> str:
    """Matplotlib's font has Greek letters and arrows on every system. Importing Matplotlib would take a second."""
    name = f"matplotlib/mpl-data/fonts/ttf/DejaVuSans{'-Bold' * bold}.ttf"
    return str(metadata.distribution("matplotlib").locate_file(name))
