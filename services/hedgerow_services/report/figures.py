"""Matplotlib figures as SVG to set in a page."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib as mpl
from markupsafe import Markup
from matplotlib.figure import Figure

COLOURS = ["#2f7d5b", "#d9822b", "#3d6fb4", "#b8475a", "#8461b0", "#8a6d3b", "#2a9db0", "#7d8a2e", "#c76bb0", "#6b7280"]
GREY = "#8b949e"

_LONGEST_LABEL = 32
_STYLE: Any = {
    "svg.fonttype": "none",  # text stays text, so the browser's fonts draw every script
    "text.parse_math": False,
    "font.size": 9,
    "axes.formatter.useoffset": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": f"cycler(color={COLOURS})",
    "legend.frameon": False,
}


class Panel(NamedTuple):
    title: str
    chart: Markup
    caption: str


@contextmanager
def report_style() -> Iterator[None]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def new_axes(x_label: str = "", y_label: str = "", *, size: tuple[float, float] = (4.6, 3.6)) -> Any:
    axes = Figure(figsize=size).add_subplot()
    axes.set(xlabel=x_label, ylabel=y_label)
    return axes


def svg(axes: Any) -> Markup:
    """Matplotlib escapes every text that it writes, so the result is safe markup."""
    out = io.StringIO()
    unsigned = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    axes.figure.savefig(out, format="svg", bbox_inches="tight", pad_inches=0.15, metadata=unsigned)
    return Markup("<svg" + out.getvalue().partition("<svg")[2])


def short(name: object, longest: int = _LONGEST_LABEL) -> str:
    """A name on one line of bounded length."""
    text = "".join(character if character.isprintable() else " " for character in str(name))
    return text if len(text) <= longest else text[: longest - 1] + "…"


def colour(position: int) -> str:
    return COLOURS[position % len(COLOURS)]
