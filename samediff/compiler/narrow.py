"""Conversions of the 16-bit floats, which a register holds as bare bits. They need no help from the target."""

from samediff.compiler.expressions import Expr, select, walk
from samediff.core.dtypes import DataType

_BITS, _FLOAT = DataType.UINT32, DataType.FLOAT


def convert(x: Expr, dtype: DataType) -> Expr:
    """A cast. To and from a 16-bit float it goes by way of FLOAT."""
    if x.dtype.is_narrow:
        bits = x.to(DataType.UINT16, "bitcast").to(_BITS)
        x = Expr("bitcast", _FLOAT, (_from_half(bits) if x.dtype is DataType.HALF else bits << 16,), x.dtype)
    if not dtype.is_narrow:
        return x.to(dtype)
    bits = (_to_half if dtype is DataType.HALF else _to_bfloat)(x.to(_FLOAT))
    return bits.to(DataType.UINT16).to(dtype, "bitcast")


def before_widening(x: Expr) -> Expr | None:
    """The 16-bit float that `convert` made `x` from, if it did."""
    if x.op != "bitcast" or x.detail is None:
        return None
    return next(each for each in walk(x) if each.dtype.is_narrow)


def _from_half(bits: Expr) -> Expr:
    magnitude = bits & 0x7FFF
    moved = magnitude << 13
    normal = select(magnitude >= 0x7C00, moved | 0x7F800000, moved + (112 << 23))
    subnormal = (magnitude.to(DataType.INT).to(_FLOAT) * 2.0**-24).to(_BITS, "bitcast")
    return select(magnitude < 0x400, subnormal, normal) | (bits ^ magnitude) << 16


def _rounded(bits: Expr, dropped: int) -> Expr:
    """`bits` without its last `dropped`, rounded to nearest, ties to even."""
    return (bits + ((1 << dropped - 1) - 1) + ((bits >> dropped) & 1)) >> dropped


def _to_half(x: Expr) -> Expr:
    magnitude = abs(x)
    normal = _rounded(magnitude.to(_BITS, "bitcast") - (112 << 23), 13).apply("min", 0x7C00)
    # Beside 0.5 the spacing of FLOAT is that of the subnormal HALFs, so the addition does the rounding.
    subnormal = (magnitude + 0.5).to(_BITS, "bitcast") - 0x3F000000
    unsigned = select(x.test("ne", x), 0x7E00, select(magnitude < 2.0**-14, subnormal, normal))
    return unsigned | (x.to(_BITS, "bitcast") >> 16) & 0x8000


def _to_bfloat(x: Expr) -> Expr:
    return select(x.test("ne", x), 0x7FC0, _rounded(x.to(_BITS, "bitcast"), 16))
