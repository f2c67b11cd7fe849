"""Each kind of unit as a function of its summed input z, and its slope, for a vector of units at once."""

import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from agents.approximators.network.architecture import UNITS
from agents.jit import inlined
from agents.vectors import (
    Vector,
    filled,
    if_less,
    low_bits_as_exponent,
    magnitude,
    multiply_add,
)

SIGMOID, SINE, RBF, RELU, TANH = map(list(UNITS).index, ("sigmoid", "sine", "rbf", "relu", "tanh"))

# Added to a float32, this rounds it to a whole number, and leaves that number in the lowest bits.
_ROUNDER = 1.5 * 2**23
_LARGEST_EXPONENT = 60.0  # keeps clear of infinity, and of the tiny numbers that slow a processor down
# Polynomials, the lowest power first: one fitted to 2ᶠ, and Taylor's in x² for sin(x)/x and cos(x).
_POWER_OF_TWO = tuple(
    float(coefficient)
    for coefficient in Chebyshev.interpolate(np.exp2, 5, (-0.5, 0.5)).convert(kind=Polynomial).coef
)
_SINE_OVER_X = tuple((-1) ** power / math.factorial(2 * power + 1) for power in range(6))
_COSINE = tuple((-1) ** power / math.factorial(2 * power) for power in range(6))
_SHORT_PI = 3.140625  # has so few bits that its multiples are exact


@inlined
def _polynomial(c: tuple[float, ...], x: Vector) -> Vector:
    """Of degree 5. In pairs, so that fewer operations wait for each other (Estrin's scheme)."""
    low, middle, high = multiply_add(c[1], x, c[0]), multiply_add(c[3], x, c[2]), multiply_add(c[5], x, c[4])
    return multiply_add(multiply_add(high, x * x, middle), x * x, low)


@inlined
def _within(x: Vector, limit: float) -> Vector:
    x = if_less(x, -limit, -limit, x)
    return if_less(limit, x, limit, x)


@inlined
def exponential(x: Vector, factor: float) -> Vector:
    """exp(factor × x), as 2ⁿ × 2ᶠ, where n is a whole number and f is at most ½ in size."""
    x = _within(x, _LARGEST_EXPONENT / abs(factor))
    rounded = multiply_add(x, factor / math.log(2), _ROUNDER + 127)  # a float32 stores its exponent plus 127
    fraction = multiply_add(x, factor / math.log(2), (_ROUNDER + 127) - rounded)
    return _polynomial(_POWER_OF_TWO, fraction) * low_bits_as_exponent(rounded)


@inlined
def _half_turns(x: Vector) -> tuple[Vector, Vector]:
    """r and (-1)ⁿ, where x = nπ + r and r is at most π/2 in size."""
    n = multiply_add(x, 1 / math.pi, _ROUNDER) - _ROUNDER
    rest = multiply_add(n, _SHORT_PI - math.pi, multiply_add(n, -_SHORT_PI, x))
    odd = magnitude(multiply_add(multiply_add(n, 0.5, _ROUNDER) - _ROUNDER, -2.0, n))
    return _within(rest, 1.6), if_less(0.5, odd, -1.0, 1.0)


@inlined
def activation(unit: int, z: Vector) -> Vector:
    if unit == RELU:
        return if_less(z, 0.0, 0.0, z)
    if unit == SIGMOID:
        return 1.0 / (1.0 + exponential(z, -1.0))
    if unit == RBF:  # z is minus the squared distance to the centre, in widths
        return exponential(z, 1.0)
    if unit == TANH:
        return 1.0 - 2.0 / (1.0 + exponential(z, 2.0))
    if unit == SINE:
        rest, sign = _half_turns(z)
        return sign * rest * _polynomial(_SINE_OVER_X, rest * rest)
    return z


@inlined
def slope(unit: int, z: Vector, output: Vector) -> Vector:
    """The derivative of `activation` at z, where it gave `output`."""
    if unit == RELU:
        return if_less(0.0, z, 1.0, 0.0)
    if unit == SIGMOID:
        return output * (1.0 - output)
    if unit == RBF:
        return output
    if unit == TANH:
        return 1.0 - output * output
    if unit == SINE:
        rest, sign = _half_turns(z)
        return sign * _polynomial(_COSINE, rest * rest)
    return filled(1.0)
