"""What a picture is made of, whichever library draws it. All text here is plain."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

INK, GREY = "#1f2933", "#7b8794"
SHADES = ("#dde6ee", "#52708f")  # of cells with one site, and with most


@dataclass(frozen=True)
class Axis:
    title: str
    log: bool = False
    ticks: bool = True


@dataclass(frozen=True)
class Dots:
    name: str  # for the legend
    x: np.ndarray
    y: np.ndarray
    colors: Sequence[str] | str
    size: float  # in pixels
    notes: Sequence[Sequence[str]]  # for each dot, lines to show under the pointer
    symbol: Literal["circle", "diamond", "x"] = "circle"
    outlined: bool = False
    labels: Sequence[str] | None = None  # written beside the dots


@dataclass(frozen=True)
class Line:
    name: str
    x: np.ndarray  # NaN lifts the pen
    y: np.ndarray
    color: str = GREY
    dashed: bool = False


@dataclass(frozen=True)
class Cells:
    x_edges: np.ndarray
    y_edges: np.ndarray
    counts: np.ndarray  # (y, x)


@dataclass(frozen=True)
class Cloud:
    """Too many points to draw as objects of their own."""

    points: np.ndarray  # (count, 2)
    color: np.ndarray  # places in the palette
    palette: Sequence[str]


Layer: TypeAlias = Dots | Line | Cells | Cloud


@dataclass(frozen=True)
class Picture:
    title: str
    caption: str
    x: Axis
    y: Axis
    layers: Sequence[Layer]
    same_units: bool = False
