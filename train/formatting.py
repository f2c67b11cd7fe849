"""How numbers and lists are written, in every table, figure and sentence."""

import math
from collections.abc import Iterable
from typing import Any


def show(value: Any) -> str:
    """A setting's exact value, as in a run's name. Distinct values stay distinct: 0.99 is never 0.995."""
    if isinstance(value, tuple | list):
        return f"({' '.join(map(show, value))})"
    if isinstance(value, dict):
        return " ".join(f"{name}={show(each)}" for name, each in value.items())
    if isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def number(value: float, places: int = 3, unknown: str = "", signed: bool = False) -> str:
    """A measured value in ASCII, short at any size: 0.123, 12.35, 487.3, 1235, 1.6e13. NaN is `unknown`."""
    if math.isnan(value):
        return unknown
    sign = "+" if signed else ""
    size = abs(value)
    if size >= 99_999.5:
        return _short_exponent(f"{value:{sign}.1e}")
    # Each digit before the point, after the first, takes the place of a decimal.
    decimals = max(0, places - sum(round(size, places) >= 10**power for power in range(1, 5)))
    return f"{value:{sign}z.{decimals}f}"


def significant(value: float, figures: int = 4) -> str:
    """For values that may be tiny, such as a bound or an axis's tick: 0.0001234, 0.5, 1e6."""
    return _short_exponent(f"{value:z.{figures}g}")


def typeset(text: str) -> str:
    """A formatted number with a true minus sign and ∞, for pages and figures."""
    return text.replace("-", "−").replace("inf", "∞")


def pretty(value: float, places: int = 2, signed: bool = False) -> str:
    """`number` for pages and figures, with a dash for what is not known."""
    return typeset(number(value, places, "–", signed))


def with_interval(mean: float, low: float, high: float, places: int = 2) -> str:
    """Such as 0.52 [0.48, 0.57], for pages. The mean stands alone where there is no interval."""
    if math.isnan(low):
        return pretty(mean, places)
    return f"{pretty(mean, places)} [{pretty(low, places)},\u00a0{pretty(high, places)}]"


def percent(share: float, places: int = 0, unknown: str = "unknown") -> str:
    """Never rounded to 0% or 100% unless it is exactly that, since "all" and "none" are claims."""
    if math.isnan(share):
        return unknown
    step = 10.0 ** -(places + 2)
    if 0 < share < step / 2:
        return f"under {step:.{places}%}"
    if 1 - step / 2 <= share < 1:
        return f"over {1 - step:.{places}%}"
    return f"{share:z.{places}%}"


def counted(count: int, noun: str) -> str:
    """Such as "1 run" and "1,200 runs"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Iterable[str], last: str = "and") -> str:
    """Such as "a, b and c"."""
    *others, final = list(items) or [""]
    return f"{', '.join(others)} {last} {final}" if others else final


def printable(text: str) -> str:
    """Without control characters, which would break an SVG or steer a terminal."""
    return "".join(each if each.isprintable() or each == "\u00a0" else "\ufffd" for each in text)


def _short_exponent(text: str) -> str:
    return text.replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")
