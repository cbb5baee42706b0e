"""Thresholds and coefficients that people can read, or that take little room."""

import math

import numpy as np

from hedgerow.compiled.bits import select
from hedgerow.compiled.jit import subroutine

_OVER_HALF_A_STEP = 1.25 * 2.0**-24  # and under one and a half, from a float32 to the next, as a share of it


@subroutine()
def round_significant(value: float, digits: int) -> float:
    """`value` to so many decimal digits, where a power of ten that float64 holds exactly can do that."""
    if value == 0.0:
        return value
    places = digits - 1 - math.floor(math.log10(abs(value)))
    if abs(places) > 22:
        return value
    scale: float = 10.0 ** float(abs(places))
    return math.floor(value * scale + 0.5) / scale if places >= 0 else math.floor(value / scale + 0.5) * scale


@subroutine(inline=True)
def midpoint(low: float, high: float, tidy: bool) -> float:
    """A finite threshold with low <= threshold < high, halfway where float64 has a number there."""
    middle = 0.5 * low + 0.5 * high
    if tidy:
        rounded = round_significant(middle, 15)  # 0.15, not 0.15000000000000002
        if abs(rounded - middle) < 1e-3 * (high - low):
            middle = rounded
    return middle if low <= middle < high else low


@subroutine(inline=True)
def shortened(threshold: float, low: float, high: float) -> float:
    """The next float32 from a threshold between two values, if that hardly moves it: it is quicker and smaller."""
    nearest = float(np.float32(threshold))
    short = select(nearest < threshold, float(np.float32(nearest + abs(nearest) * _OVER_HALF_A_STEP)), nearest)
    is_close = (threshold <= short) & (short < high) & (short - threshold < 0.01 * (high - low))
    return float(select(is_close, short, threshold))
