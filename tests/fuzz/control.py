"""The steps that add loops, branches and maps, in two ways: as such, or unrolled into plain ops.

An unrolled graph shares none of the code that differentiates, batches, hoists or compiles control flow.
"""

from samediff import DataType
from tests.fuzz.steps import squashed, step

STEPS = []
_DEEPEST = 2
_MOST_TRIPS = 2  # of a while loop


class Structured:
    def __init__(self, graph):
        self.sd = graph.sd

    def scan(self, body, carries, rows, reverse, checkpoint):
        return self.sd.scan(lambda _, c, x: body(c, x[0]), carries, [rows], reverse=reverse, checkpoint=checkpoint)

    def vmap(self, body, rows):
        return self.sd.vmap(lambda _, x: [body(x[0])], rows)[0]

    def branch(self, test, then, otherwise):
        return self.sd.ifCond(test, lambda _: then(), lambda _: otherwise())

    def repeat(self, body, x, count, checkpoint):
        more, following = (lambda _, v: v[0] < count), (lambda _, v: [v[0] + 1, body(v[1])])
        return self.sd.whileLoop([0, x], more, following, checkpoint=checkpoint)[1]


class Unrolled:
    """For a graph whose calls all have the same sizes."""

    def __init__(self, graph):
        self.sd, self.graph = graph.sd, graph

    def scan(self, body, carries, rows, reverse, checkpoint):
        length, *rest = rows.getShape()
        outputs = [None] * self.graph.counts(length)[0]
        for number in range(len(outputs))[:: -1 if reverse else 1]:
            carries, (outputs[number],) = body(carries, rows[number])
        (model,) = outputs[:1] or body(carries, self.sd.fill(rest, rows.dataType(), 0))[1]
        shape = (length, *model.getShape())
        return carries, [
            self.sd.stack(0, outputs).reshape(shape) if outputs else self.sd.fill(shape, model.dataType(), 0)
        ]

    def vmap(self, body, rows):
        return self.scan(lambda _, row: ([], [body(row)]), [], rows, False, False)[1][0]

    def branch(self, test, then, otherwise):
        return self.sd.where(test, then(), otherwise())

    def repeat(self, body, x, count, checkpoint):
        for number in range(_MOST_TRIPS):
            x = self.sd.where(number < count, body(x), x)
        return x


def _take_body(graph, choose):
    """The steps that follow become a body."""
    graph.has_bodies, taken = True, graph.pending[: choose.pick([1, 2, 2, 3, 4])]
    del graph.pending[: len(taken)]
    return taken


def _can_nest(graph, shape, trips=1):
    """Whether there are steps for a body, and the loop will be cheap."""
    most = (6 if isinstance(graph.flow, Unrolled) or not graph.allowed.draws else 33) // (1 + 2 * graph.depth)
    return graph.pending and graph.depth < _DEEPEST and graph.is_fed(*shape) and max(graph.counts(trips)) <= most


def _leaving(graph, x):
    """`x` without any size that came from data, which may not leave a body."""
    return graph.conformed(x, [size if graph.is_fed(size) else 1 for size in x.getShape()])


def _carried(graph, x, model):
    """A carry that stays moderate over many steps."""
    x = graph.like(x, model)
    return squashed(x) * 2 if x.dataType().is_float else x


@step(4, STEPS)
def scan(graph, choose, x, shape):
    if not shape or choose.chance(0.4):
        length = choose.pick([3, 2, 0, 1, *graph.symbols])
        if not _can_nest(graph, shape, length):
            return None
        rows, start = graph.source(choose, (length, *shape[-1:]), x.dataType()), x
    elif _can_nest(graph, shape, shape[0]):
        rows, start = x, graph.conformed(graph.value(choose), shape[1:])
    else:
        return None
    sd, steps, kind = (
        graph.sd,
        _take_body(graph, choose),
        choose.pick(["keep", "swap", "add", "rows", "joined", "cell"]),
    )
    first, other = start, graph.as_float(_leaving(graph, graph.value(choose)))
    if not graph.is_small((rows.getShape()[0], *other.getShape())):
        other = other.sum()
    counter = sd.sizeAt(rows, 0) * 0
    indexable = bool(other.getShape()) and graph.is_filled(other.getShape()[0])

    side, weight = first.getShape()[-1:], None
    if kind == "cell" and side and first.dataType().is_float and graph.is_small(side * 2):
        weight = graph.source(choose, side * 2, first.dataType(), "_weight") * graph.scale(side[0])

    def body(carries, row):
        (state, second, count), place = carries, None
        given = [second, row, state]
        if kind == "rows" and indexable:
            given[0] = second[place := count % second.getShape()[0]]
        if kind == "joined" and state.dataType().is_float:
            given.append(state + graph.like(row, state))
        if weight is not None:
            given.append(squashed(state @ weight + graph.like(row, state)))
        *_, before, last = [*given, *graph.body(steps, given)]
        new = _carried(graph, last, state)
        if place is not None:
            second = second.at[place].set(squashed(given[0]) * _carried(graph, last, given[0]))
        elif kind == "swap":
            new, second = graph.like(second, state), _carried(graph, last, second)
        elif kind == "add":
            second = second + graph.like(before, second) * 0.25
        return [new, second, count + 1], [_leaving(graph, before if kind != "keep" else last)]

    finals, (stacked,) = graph.flow.scan(body, [first, other, counter], rows, choose.chance(0.3), choose.chance(0.15))
    results = choose.pick([[finals[0]], [stacked], [finals[1], finals[0]], [finals[1], stacked]])
    graph.values += results[:-1]
    return results[-1]


@step(2, STEPS)
def vmap(graph, choose, x, shape):
    if shape and _can_nest(graph, shape, shape[0]):
        steps = _take_body(graph, choose)
        return graph.flow.vmap(lambda row: _leaving(graph, graph.body(steps, [row])[-1]), x)


@step(2, STEPS)
def branch(graph, choose, x, shape):
    if _can_nest(graph, shape):
        test, bodies = graph.as_float(graph.value(choose)).sum() > 0.1, [_take_body(graph, choose) for _ in range(2)]
        sides = (lambda steps=steps: graph.like(graph.body(steps, [x])[-1], x) for steps in choose.shuffled(bodies))
        return graph.flow.branch(test, *sides)


@step(2, STEPS)
def repeat(graph, choose, x, shape):
    if _can_nest(graph, shape):
        total, steps = graph.as_float(graph.value(choose)).sum(), _take_body(graph, choose)
        count = (total > -0.6).castTo(DataType.INT) + (total > -0.1).castTo(DataType.INT)
        return graph.flow.repeat(
            lambda z: _carried(graph, graph.body(steps, [z])[-1], x), x, count, choose.chance(0.15)
        )
