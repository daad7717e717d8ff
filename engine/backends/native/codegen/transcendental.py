"""The project's own transcendental functions.

They use only exactly rounded operations, so they give the same bits on every CPU. In float32 they are within
a few units in the last place. Series are Taylor's, cut where the next term is below the rounding error.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from toolkit.engine import dtypes
from toolkit.engine.backends.native.codegen.builder import Register
from toolkit.engine.dtypes import DType


class _Format(NamedTuple):
    integer: DType
    fraction_bits: int
    bias: int
    exp_terms: int
    log_terms: int
    ln2: tuple[float, float]  # The nearest number, and what that leaves.
    sqrt_half: int  # As bits.


_FORMATS = {
    dtypes.float32: _Format(dtypes.int32, 23, 127, 7, 4, (0.6931471824645996, -1.904654323148236e-09), 0x3F3504F3),
    dtypes.float64: _Format(
        dtypes.int64, 52, 1023, 13, 10, (0.6931471805599453, 2.3190468138462996e-17), 0x3FE6A09E667F3BCD
    ),
}
_LOG2_E = 1.4426950408889634


def _polynomial(x: Register, coefficients: Sequence[float]) -> Register:
    """Highest power first."""
    total = x.builder.constant(coefficients[0], x.dtype)
    for coefficient in coefficients[1:]:
        total = total.call("fma", x, coefficient)
    return total


def _clamped(x: Register, low: float, high: float) -> Register:
    """NaN passes through."""
    raised = (x < low).select(low, x)
    return (raised > high).select(high, raised)


def _reduced_exp(x: Register) -> tuple[Register, Register]:
    """Whole `n` and small `p` such that exp(x) = 2^n (1 + p)."""
    form = _FORMATS[x.dtype]
    magic = x.builder.constant(1.5 * 2.0**form.fraction_bits, x.dtype)  # Adding it rounds to a whole number.
    shifted = x.call("fma", _LOG2_E, magic)
    whole = shifted - magic
    r = whole.call("fma", -form.ln2[1], whole.call("fma", -form.ln2[0], x))
    series = _polynomial(r, [1 / math.factorial(k) for k in range(form.exp_terms, 1, -1)])
    return shifted.bitcast(form.integer) - magic.bitcast(form.integer), (r * r).call("fma", series, r)


def _two_to_the(n: Register, dtype: DType) -> Register:
    form = _FORMATS[dtype]
    return (n + form.bias << form.fraction_bits).bitcast(dtype)


def exp(x: Register) -> Register:
    form = _FORMATS[x.dtype]
    n, p = _reduced_exp(_clamped(x, -0.7 * (form.bias + form.fraction_bits + 1), 0.7 * (form.bias + 1)))
    half = n >> 1  # Scaling in two steps reaches the denormals and infinity.
    scale = _two_to_the(half, x.dtype)
    return scale.call("fma", p, scale) * _two_to_the(n - half, x.dtype)


def _moderate_expm1(x: Register) -> Register:
    n, p = _reduced_exp(x)
    scale = _two_to_the(n, x.dtype)
    return scale.call("fma", p, scale - 1)


def expm1(x: Register) -> Register:
    return (x.call("fabs") < 40).select(_moderate_expm1(_clamped(x, -40, 40)), exp(x) - 1)


def tanh(x: Register) -> Register:
    size = x.call("fabs")
    grown = _moderate_expm1(2 * (size > 20).select(20, size))
    return (grown / (grown + 2)).call("copysign", x)


def sigmoid(x: Register) -> Register:
    return 1 / (1 + exp(-x))


def log(x: Register) -> Register:
    form = _FORMATS[x.dtype]
    denormal = x < 2.0 ** (1 - form.bias)
    word = denormal.select(x * 2.0**form.fraction_bits, x).bitcast(form.integer)
    exponent = word - form.sqrt_half >> form.fraction_bits
    f = (word - (exponent << form.fraction_bits)).bitcast(x.dtype) - 1
    n = denormal.select(exponent - form.fraction_bits, exponent).cast(x.dtype)
    # log(1 + f) = 2 atanh(s), arranged so that the leading term, f, is exact.
    s = f / (f + 2)
    rest = s * s * _polynomial(s * s, [2 / (2 * k + 1) for k in range(form.log_terms, 0, -1)])
    result = n.call("fma", form.ln2[0], n.call("fma", form.ln2[1], s.call("fma", rest - f, f)))
    special = x.equals(0).select(-math.inf, (x > 0).select(x, math.nan))
    return ((x > 0) & (x < math.inf)).select(result, special)


def log1p(x: Register) -> Register:
    rounded = 1 + x
    lost = (x - (rounded - 1)) / rounded
    return log(rounded) + lost.equals(lost).select(lost, 0)


def power(x: Register, y: Register) -> Register:
    """In float64, so that the logarithm's error is not magnified."""
    size = exp(y.cast(dtypes.float64) * log(x.call("fabs").cast(dtypes.float64))).cast(x.dtype)
    whole = y.call("floor").equals(y)
    odd = whole & (y * 0.5).call("floor").differs(y * 0.5)
    signed = odd.select(size.call("copysign", x), size)
    real = (~whole & (x < 0) & (x > -math.inf)).select(math.nan, signed)
    return (y.equals(0) | x.equals(1) | (x.equals(-1) & y.call("fabs").equals(math.inf))).select(1, real)


# A minimax fit of log(erfc(x)) / x on [0, 4], weighted for the relative error of erf, which it leaves below 4e-8.
_LOG_ERFC = (
    *(-4.07028671e-05, 0.000380969357, -0.00125167355, -0.000205797011),
    *(0.0193217597, -0.102814421, -0.636616496, -1.12837921),
)


def erf(x: Register) -> Register:
    size = x.call("fabs")
    size = (size > 4).select(4, size)
    return _moderate_expm1(size * _polynomial(size, _LOG_ERFC)).call("copysign", x)


# 1 / (2 pi) in pieces of 28 bits, each of whose products with a float32 is exact in float64.
_TURNS_PER_RADIAN = 0x28BE60DB9391054A7F09D5F47D4D377036D8A5664F10E4107
_TURN_PIECES = [math.ldexp(_TURNS_PER_RADIAN >> 28 * (6 - i) & 2**28 - 1, -28 * (i + 1)) for i in range(7)]


def _turns(x: Register) -> Register:
    """The angle as a fraction of a turn, from -1/2 to 1/2, however large it is."""
    wide, total = x.cast(dtypes.float64), x.builder.constant(-0.0, dtypes.float64)
    for piece in _TURN_PIECES:
        part = wide * piece
        total = total + (part - part.call("roundeven"))
    return total - total.call("roundeven")


def _sine_of_turns(turns: Register, dtype: DType) -> Register:
    """For at most a quarter turn either way."""
    angle = turns * math.tau
    return (angle * _polynomial(angle * angle, [(-1) ** k / math.factorial(2 * k + 1) for k in range(6, -1, -1)])).cast(
        dtype
    )


def sin(x: Register) -> Register:
    turns = _turns(x)
    size = turns.call("fabs")
    return _sine_of_turns((size > 0.25).select(0.5 - size, size).call("copysign", turns), x.dtype)


def cos(x: Register) -> Register:
    return _sine_of_turns(0.25 - _turns(x).call("fabs"), x.dtype)
