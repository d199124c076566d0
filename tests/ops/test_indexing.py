"""Indexing a variable, against NumPy."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal

from samediff import ArgumentError, SameDiff, SameDiffError

EXAMPLES = {"numpy": 250, "cpu": 30, "cuda": 30}  # each example is a compilation
BOUNDS = st.none() | st.integers(-7, 7)
SLICES = st.builds(slice, BOUNDS, BOUNDS, st.sampled_from([None, 1, -1, 2, -2, 3, -5]))


@st.composite
def keys(draw, advanced):
    """A shape, and an index that is in range for it."""
    shape = draw(arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4))
    spread = draw(st.sampled_from([(), (2,), (3,), (0,), (2, 2)]))
    ellipsis, key, axis, masked = draw(st.integers(0, 5)), [], 0, False
    while axis < len(shape) and draw(st.integers(0, 7)):
        size = shape[axis]
        kind = draw(st.sampled_from(["slice", "new", *["point"] * bool(size), *["array", "array", "mask"] * advanced]))
        if len(key) == ellipsis:
            key.append(...)
            axis += draw(st.integers(0, len(shape) - axis))
            ellipsis = -1
        elif kind == "new":
            key.append(None)
        elif kind == "mask" and not masked and not any(isinstance(entry, (list, np.ndarray)) for entry in key):
            key.append(draw(arrays.arrays(bool, shape[axis : axis + draw(st.integers(1, 2))], fill=st.nothing())))
            axis, spread, masked = axis + key[-1].ndim, (int(key[-1].sum()),), True
        else:
            positions = st.integers(-size, size - 1) if size else None
            if kind == "array" and size:
                own = tuple(draw(st.sampled_from([side, 1])) for side in spread)
                index = draw(arrays.arrays(np.int32, own, elements=positions))
                key.append(index.tolist() if own and draw(st.booleans()) else index)
            else:
                key.append(draw(positions if kind == "point" else SLICES))
            axis += 1
    # What follows an ellipsis is counted from the last axis.
    return shape, (*key, *[slice(None)] * (len(shape) - axis if ellipsis < 0 else 0))


def check(backend, shape, key, unknown, variables):
    """Compare the value, the gradient and both updates. With `variables`, every number and array in the key is fed."""
    sd, feed = SameDiff.create(backend), {}

    def fed(value):
        value = np.asarray(value, None if np.size(value) or isinstance(value, np.ndarray) else np.int64)
        sizes = [-1 if unknown and size != 1 else size for size in value.shape]
        variable = sd.placeHolder(f"in{len(feed)}", value.dtype, *sizes)
        feed[variable] = value
        return variable

    def entry_of(entry):
        if isinstance(entry, slice):
            return slice(entry_of(entry.start), entry_of(entry.stop), entry.step if unknown else entry_of(entry.step))
        return fed(entry) if variables and entry is not None and entry is not ... else entry

    places = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    chosen = np.asarray(places[key])
    weights = np.arange(1.0, chosen.size + 1).reshape(chosen.shape)
    x = fed(places * 1.0)
    index, given = tuple(map(entry_of, key)), fed(weights)
    result = x[index]
    results = [result, *sd.gradients(result * given, x), x.at[index].set(given), x.at[index].add(given)]
    value, slope, written, added = sd.function(list(feed), results)(*feed.values())
    expected = np.arange(float(places.size))
    expected[chosen.ravel()] = weights.ravel()
    assert_array_equal(written, expected.reshape(shape), strict=True)
    assert_array_equal(added, places + slope, strict=True)
    assert_array_equal(value, chosen * 1.0, strict=True)
    assert_array_equal(slope, np.bincount(chosen.ravel(), weights.ravel(), places.size).reshape(shape))
    assert all(a == b or not isinstance(a, int) for a, b in zip(result.getShape(), chosen.shape, strict=True))
    if not unknown and not variables and not any(getattr(entry, "dtype", None) == np.bool for entry in key):
        assert result.getShape() == chosen.shape


@pytest.mark.parametrize("variables", [False, True], ids=["numbers", "variables"])
@pytest.mark.parametrize("advanced", [False, True], ids=["basic", "advanced"])
def test_any_index(backend, advanced, variables):
    @settings(
        max_examples=EXAMPLES[backend],
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow],
    )
    @given(keys(advanced), st.booleans())
    def run(example, unknown):
        check(backend, *example, unknown, variables)

    run()


@pytest.mark.parametrize(
    "key",
    [
        np.s_[[0, 1], :, [2, 0]],
        np.s_[:, [0, 1], [2, 0]],
        np.s_[1, :, [2, 0]],
        np.s_[:, 1, [2, 0]],
        np.s_[:, [0, 1], ..., [2, 0]],
        np.s_[:, [0, 1], None, 2],
        np.s_[[[0], [1]], ::-1, [2, 2, -1]],
        np.s_[[True, True], :, [3, 0]],
        np.s_[:, np.True_],
        np.s_[np.False_, 0],
        np.s_[[],],
        np.s_[range(2),],
        np.s_[(0, 1), (2, 2)],
        np.s_[np.uint8(1), np.int64(-1) :: np.int8(-2)],
        np.s_[-(2**70) : 2**70, :: 2**64, : 2**64 + 1],
        np.s_[2**63 - 1 : -(2**63) : -1, :: -(2**63), :: 2**63 - 1],
    ],
    ids=str,
)
def test_chosen_indices(backend, key):
    check(backend, (2, 3, 4), key, unknown=True, variables=False)


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_one_plan_serves_every_size_and_bound(sd, step):
    x, start, stop = sd.placeHolder("x", "float32", -1), sd.placeHolder("a", "int32"), sd.placeHolder("b", "int8")
    function = sd.function([x, start, stop], [x[start:stop:step], x[start::step], x[-2:stop:step], x[1:-1:step]])
    for size, a, b in np.ndindex(4, 11, 11):
        v, a, b = np.arange(size, dtype=np.float32), a - 5, b - 5
        expected = [v[a:b:step], v[a::step], v[-2:b:step], v[1:-1:step]]
        assert [each.tolist() for each in function(v, a, b)] == [each.tolist() for each in expected]


def test_sizes_and_constants_as_bounds(sd):
    x, v = sd.placeHolder("x", "float64", "n"), np.arange(7.0)
    (n,) = x.getShape()
    two = sd.constant(2)
    results = [x[: n // 2], x[n - 1], x[-(n // 3) :], x[two : sd.sizeAt(x, 0) - 1 : two], x[-two], x.get(slice(-two))]
    np.testing.assert_equal(sd.function([x], results)(v), [v[:3], v[6], v[-2:], v[2:6:2], v[-2], v[:-2]])
    assert sd.constant(v)[two:-two].getShape() == (3,)


def test_a_python_bool_is_refused_because_it_is_what_equality_gives():
    sd = SameDiff.create("numpy")
    x = sd.placeHolder("x", "float32", 3)
    for slip in (lambda: x[x == 0], lambda: x[:, True], lambda: x.at[x != 0].set(1), lambda: sd.where(x == 0, 1, x)):
        with pytest.raises(ArgumentError, match="compare with eq"):
            slip()
    assert sd.variables() == [x]


def test_a_window_that_slides_in_a_loop_has_a_known_size(sd):
    v = np.arange(10.0).reshape(5, 2)
    x, starts = sd.var("x", v), sd.placeHolder("starts", "int32", -1)

    def step(_, carries, slices):
        (i,) = slices
        return [carries[0].at[i : i + 2, 1].add(x[i - 1 + 1 : i + 2, 0])], [x[i : i + 2]]

    (total,), (windows,) = sd.scan(step, [x], [starts])
    assert windows.getShape()[1:] == (2, 2)
    function = sd.function([starts], [total[:, 1], windows, *sd.gradients(total, x)])
    counts = np.array([1, 1, 1, 2, 1])
    expected = [v[:, 1] + counts * v[:, 0], [v[:2], v[3:], v[-3:-1]], np.stack([1 + counts, counts**0], 1)]
    np.testing.assert_equal(function([0, 3, -3]), [np.asarray(each) for each in expected])
    for start in (4, -1, -2, -6):
        with pytest.raises(IndexError, match=f"2 positions from {start} are out of range for size 5"):
            function([start])


def test_outside_a_loop_a_window_stops_at_the_end(sd):
    i = sd.placeHolder("i", "int32")
    assert_array_equal(sd.constant([1, 2, 3])[i : i + 2].eval({i: 2}), [3])


def test_iterating_gives_the_rows(sd):
    rows = np.arange(6.0).reshape(3, 2)
    assert_array_equal(sd.function([], list(sd.constant(rows)))(), rows)


def test_put_gives_a_new_value(sd):
    x = sd.var("x", np.zeros((3, 2)))
    result = x.put([2, 0], sd.constant([[1.0, 2.0], [3.0, 4.0]]), [0, 1])
    assert_array_equal(result.eval(), [[3, 4], [0, 0], [1, 2]])
    assert not x.getArr().any()


@pytest.mark.parametrize("unknown", [False, True], ids=["known", "unknown"])
@pytest.mark.parametrize(
    "key",
    [
        2,
        -3,
        2**64,
        np.s_[0, 3],
        np.s_[0, 0, 0],
        np.s_[..., 0, ...],
        [0, 2],
        np.s_[:, [-4]],
        np.s_[[0, 1], [0, 1, 2]],
        np.array([True, False, True]),
        np.ones((2, 3, 1), bool),
        0.5,
        [0.0],
        "a",
        {},
        np.s_[::0],
        np.s_[0.5:],
    ],
    ids=repr,
)
def test_a_bad_index_raises_what_numpy_raises(sd, key, unknown):
    value = np.zeros((2, 3))
    with pytest.raises((IndexError, ValueError, TypeError)) as expected:
        value[key]
    x = sd.placeHolder("x", "float64", *((-1, -1) if unknown else value.shape))
    with pytest.raises(expected.type) as raised:
        x[key].eval({x: value})
    assert isinstance(raised.value, SameDiffError)


def test_a_fed_index_is_checked_on_every_run(sd):
    x, i = sd.placeHolder("x", "float32", -1), sd.placeHolder("i", "int64")
    function = sd.function([x, i], x[i])
    for size, index in [(3, 3), (3, -4), (0, 0), (3, 2**40), (3, -(2**63))]:
        with pytest.raises(IndexError, match=f"index {index} is out of range for size {size}"):
            function(np.zeros(size), index)
    assert function([1, 2, 3], -3) == 1


def test_what_a_variable_refuses():
    sd = SameDiff.create("numpy")
    x = sd.placeHolder("x", "float32", -1)
    with pytest.raises(ArgumentError, match=r"x.at\[index\].set"):
        x[0] = 1
    with pytest.raises(ArgumentError, match="one index"):
        x.at[0][0]
    with pytest.raises(ArgumentError, match="known size"):
        list(x)
    with pytest.raises(IndexError):
        x[[0], [0]]
    assert sd.variables() == [x]


@pytest.mark.parametrize("length", [3, 64, 1003])
def test_long_scatters_with_repeats(sd, length):
    rng = np.random.default_rng(0)
    x, places = sd.var("x", np.zeros((70, 40))), sd.placeHolder("places", "int64", 70, -1)
    at, weights = rng.integers(-40, 40, (70, length)), rng.normal(size=(70, length))
    wanted = np.zeros((70, 40))
    np.add.at(wanted, (np.arange(70)[:, None], at), weights)
    (grad,) = sd.gradients((sd.takeAlongAxis(x, places, 1) * weights).sum(), x)
    np.testing.assert_allclose(grad.eval({places: at}), wanted, atol=1e-12)
