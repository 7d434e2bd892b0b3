"""Palette-indexed PNGs, which take under half the space of RGB ones in a notebook."""

import io
from typing import Any

import numpy as np
from PIL import Image

from course_utils._internal.validation import Array

PALETTE_SIZE = 192


def _list_colors(image: Image.Image) -> Array:
    """The distinct colors of an RGB image, most frequent first."""
    counts: Any = image.getcolors(image.width * image.height)
    return np.array([color for _, color in sorted(counts, reverse=True)])


def build_palette(image: Image.Image) -> Array:
    """The most frequent colors, which keeps fills and lines exact, and others for the rest."""
    covering = (
        image.reduce(2).quantize(PALETTE_SIZE // 2, Image.Quantize.MAXCOVERAGE).getpalette() or []
    )
    return np.resize(
        np.append(_list_colors(image)[: PALETTE_SIZE // 2], covering), (PALETTE_SIZE, 3)
    )


def apply_palette(image: Image.Image, palette: Array) -> Image.Image:
    """Give each pixel its nearest color. Pillow's own matching is coarse, and tints white."""
    colors = _list_colors(image)
    nearest = np.zeros((256, 256, 256), dtype=np.uint8)
    nearest[tuple(colors.T)] = ((palette**2).sum(axis=1) - 2.0 * colors @ palette.T).argmin(axis=1)
    indexed = Image.fromarray(nearest[tuple(np.asarray(band) for band in image.split())])
    indexed.putpalette([*palette.ravel().tolist(), 255, 0, 255])  # plus a transparent entry
    return indexed


def encode_png(image: Image.Image) -> bytes:
    image, png = image.convert("RGB"), io.BytesIO()
    apply_palette(image, build_palette(image)).save(png, "png")
    return png.getvalue()
