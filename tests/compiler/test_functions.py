"""Every elementary function is within 4 ulp, on each backend and with or without fused multiply-adds."""

import itertools
import math
from functools import cache

import mpmath
import numpy as np
import pytest
import scipy.special

from samediff import DataType, SameDiff
from samediff.compiler.cpu import target
from samediff.compiler.functions import FUNCTIONS
from samediff.ops.operands import same_shape
from samediff.ops.primitives.elementwise import NDTR, REM, SECH2

BOUND = 4
COUNT = 4000  # of each kind of random argument
REFERENCES = {
    **{name: getattr(np, name) for name in ("exp", "expm1", "log", "log1p", "sqrt")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{"a" + name: getattr(np, "arc" + name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    "pow": np.power,
    "rem": np.fmod,
    "sech2": lambda x: np.cosh(x) ** -2,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": mpmath.erf,
    "erfc": mpmath.erfc,
}
EXACT = [name for name in FUNCTIONS if name != "ndtr"]
BINARY = ("pow", "atan2", "rem")

pytestmark = [pytest.mark.parametrize("dtype", [np.float32, np.float64])]


def special_values(dtype):
    limits = np.finfo(dtype)
    sizes = [
        0,
        limits.smallest_subnormal,
        limits.tiny,
        limits.eps,
        0.5,
        1 - limits.epsneg,
        1,
        1 + limits.eps,
        2,
        2.5,
        3,
    ]
    sizes += [1 / limits.eps + 1, 2 / limits.eps - 1, 2 / limits.eps, limits.max, math.inf, math.nan]
    return np.array(sizes + [-size for size in sizes], dtype)


def edges(dtype):
    """The neighbours of the points where a method changes, a result leaves the range or digits cancel."""
    limits = np.finfo(dtype)
    logs = [math.log(size) for size in (limits.max, limits.tiny, limits.smallest_subnormal)]
    points = [log + step * math.log(2) for log in logs for step in (-1, 0, 1)]
    points += [0.5, 0.75, 1, 1.5, 4, 6, 20, 40, 2**-54, 2**20, 2**28, limits.tiny, limits.max / 2, limits.max * 0.75]
    points += [n * math.log(2) / 4 for n in range(1, 9)]
    points += [n * math.pi / 4 for n in (*range(1, 65), 2 * 29 * 2**10, 2 * 204551, 2 * 409102)]
    patterns = np.array(points, dtype).view(f"i{limits.bits // 8}")
    near = (patterns[:, None] + np.arange(-2, 3, dtype=patterns.dtype)).ravel().view(dtype)
    return np.concatenate([near, -near])


def random_values(dtype, count, rng):
    patterns = np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype)
    spans = [rng.uniform(-size, size, count) for size in (0.5, 1, 2, 6, 28, 110, 750, 2**20)]
    near_one = 1 + rng.uniform(-1, 1, count) * 2.0 ** rng.integers(-50, 0, count)
    small = rng.uniform(-1, 1, count) * 2.0 ** rng.integers(-60, 0, count)
    subnormal = np.finfo(dtype).tiny * np.abs(small)
    quiet = np.where(np.isnan(patterns), np.nan, patterns)
    return np.concatenate([quiet, *spans, near_one, small, subnormal], dtype=dtype)


def arguments_for(name, dtype, count):
    """Arrays of arguments, with the special values first."""
    rng, special = np.random.default_rng(0), special_values(dtype)
    x = np.concatenate([edges(dtype), random_values(dtype, count, rng)])
    if name not in BINARY:
        return [np.concatenate([special, x])]
    groups = [np.array(list(itertools.product(special, special))).T, (x, rng.permutation(x))]
    if name == "pow":
        # Exponents that spread the results over the whole range, where an error in the logarithm shows most.
        y = rng.uniform(-1.06, 1.06, x.size) * math.log(np.finfo(dtype).max) / np.log(np.abs(x))
        groups += [(np.abs(x), y), (x, np.rint(y))]
    if name == "rem":
        # Next to a multiple, the quotient rounds to a whole number.
        multiples = (x * rng.integers(1, 2 ** rng.integers(1, 26, x.size))).astype(dtype)
        groups += [(multiples, x), (np.nextafter(multiples, dtype(0)), x)]
    return [np.concatenate(each, dtype=dtype) for each in zip(*groups, strict=True)]


def error_function(name, x):
    """erf or erfc in long double. Beyond 30 neither differs from its limit in a DOUBLE."""
    if x == 0 or math.isnan(x):
        return getattr(math, name)(x)
    with mpmath.workprec(80):
        mantissa, exponent = mpmath.frexp(REFERENCES[name](min(max(x, -30), 30)))
        return np.ldexp(np.longdouble(float(mantissa)) + float(mantissa - float(mantissa)), exponent)


@cache
def case(name, dtype):
    """Arguments, and the results in a wider type."""
    wide = np.float64 if dtype is np.float32 else np.longdouble
    if np.finfo(wide).nmant == np.finfo(dtype).nmant:
        pytest.skip("long double is no wider than double here")
    with np.errstate(all="ignore"):
        if name.startswith("erf"):
            (x,) = arguments_for(name, dtype, COUNT if dtype is np.float32 else COUNT // 20)
            exact = getattr(math, name) if dtype is np.float32 else lambda each: error_function(name, each)
            return [x], np.array([exact(each) for each in x.tolist()], wide)
        arguments = arguments_for(name, dtype, COUNT)
        return arguments, REFERENCES[name](*(each.astype(wide) for each in arguments))


def ulps(found, exact):
    """The errors. A wrong NaN, infinity or sign of zero is an infinite one."""
    with np.errstate(all="ignore"):
        rounded = exact.astype(found.dtype)
        errors = np.abs(found - exact) / np.spacing(np.minimum(np.abs(rounded), np.finfo(found.dtype).max * 0.75))
        errors[np.isnan(errors) | (np.signbit(found) != np.signbit(rounded)) | ((exact == 0) & (found != 0))] = np.inf
        errors[(np.isinf(found) & (found == rounded)) | (np.isnan(found) & np.isnan(exact))] = 0
    return errors


def compiled(sd, name, dtype, *shape):
    inputs = [sd.placeHolder(each, DataType.of(dtype), *shape) for each in ("xy" if name in BINARY else "x")]
    primitive = {"rem": REM, "sech2": SECH2}.get(name)
    return sd.function(inputs, primitive(*same_shape(*inputs)) if primitive else getattr(sd.math, name)(*inputs))


def assert_accurate(found, arguments, exact):
    errors = ulps(found, exact)
    worst = errors.argmax()
    assert errors[worst] <= BOUND, f"at {[each[worst] for each in arguments]}: {found[worst]}, not {exact[worst]}"


@pytest.mark.parametrize("name", sorted({*REFERENCES, *EXACT}))
def test_arrays(sd, name, dtype):
    arguments, exact = case(name, dtype)
    assert_accurate(compiled(sd, name, dtype, -1)(*arguments), arguments, exact)


@pytest.mark.parametrize("name", EXACT)
@pytest.mark.parametrize(("cpu", "features"), [("x86-64", ""), ("haswell", "+avx2,+fma")], ids=["unfused", "avx2"])
def test_other_processors(monkeypatch, cpu, features, name, dtype):
    host = target.host()
    if not host.is_x86 or (features and not host.has("avx2")):
        pytest.skip(f"this machine cannot run code for {cpu}")
    monkeypatch.setattr(target, "host", lambda: target.Target(host.triple, cpu, features))
    arguments, exact = case(name, dtype)
    assert_accurate(compiled(SameDiff.create("cpu"), name, dtype, -1)(*arguments), arguments, exact)


@pytest.mark.parametrize("name", REFERENCES)
def test_scalars(sd, name, dtype):
    arguments, exact = case(name, dtype)
    chosen = np.r_[: special_values(dtype).size ** len(arguments), : exact.size : exact.size // 100]
    arguments, function = [each[chosen] for each in arguments], compiled(sd, name, dtype)
    assert_accurate(np.array([function(*each) for each in zip(*arguments, strict=True)]), arguments, exact[chosen])


@pytest.mark.parametrize(
    ("name", "x", "wanted"),
    [
        ("exp", [0, -1000, -math.inf], [1, 0, 0]),
        ("cos", [0, math.pi], [1, -1]),
        ("cosh", [0], [1]),
        ("tanh", [25, math.inf, -math.inf], [1, 1, -1]),
        ("erf", [7, math.inf, -math.inf], [1, 1, -1]),
        ("erfc", [0, math.inf, -math.inf], [1, 0, 2]),
    ],
)
def test_landmarks_are_exact(sd, name, x, wanted, dtype):
    assert compiled(sd, name, dtype, -1)(np.array(x, dtype)).tolist() == wanted


def test_small_whole_powers_are_exact(dtype):
    x, y, wanted = np.array([(x, y, x**y) for x in range(-40, 41) for y in range(24) if abs(x**y) < 2**22], dtype).T
    assert np.array_equal(compiled(SameDiff.create("cpu"), "pow", dtype, -1)(x, y), wanted)


def test_the_normal_distribution_is_as_accurate_as_its_argument(sd, dtype):
    x = np.concatenate([np.linspace(-16, 8, 100_001), special_values(dtype)], dtype=dtype)
    found, exact = NDTR(sd.constant(x)).eval(), scipy.special.ndtr(x.astype(float))
    assert (ulps(found, exact) <= 2 * BOUND + 3 * np.nan_to_num(x).clip(-40, 0) ** 2).all()
