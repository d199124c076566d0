"""Loops, branches and calls, each in every form that TensorFlow writes. Each entry makes a `Recording`."""

import functools
import types

import numpy as np
import tensorflow as tf

from tests.formats.tensorflow.peer.recording import in_session, normal, of_function, positive, v1, whole

CASES, _WEIGHTS, _INPUT_WEIGHTS = {}, normal(3, 3) / 2, normal(4, 3) / 2
_FORMS = {
    "frames": functools.partial(in_session, frames=True),  # TensorFlow 1
    "functional": in_session,  # While and If
    "lowered": of_function,  # the frames that freezing makes of those in TensorFlow 2
}


def case(*arrays, forms=tuple(_FORMS), **options):
    def enter(build):
        for form in forms:
            CASES[f"{build.__name__}_{form}"] = functools.partial(_FORMS[form], build, *arrays, **options)
        return build

    return enter


@case(normal(2, 3))
def counted(x):
    return tf.while_loop(lambda i, _: i < 4, lambda i, y: (i + 1, tf.tanh(y @ _WEIGHTS) + x), (1, x))


@case(positive(2, 3) + 1)
def until_large(x):
    return tf.while_loop(lambda _, y: tf.reduce_sum(y) < 100, lambda i, y: (i + 1, y * x), (0, x))


@case(normal(2, 3), np.int32(0))
def no_steps(x, n):
    return tf.while_loop(lambda i, _: i < n, lambda i, y: (i + 1, tf.sin(y)), (0, x))[1]


@case(positive(3))
def limited(x):
    return tf.while_loop(lambda y: y[0] < 1e9, lambda y: [y * x + 1], [x], maximum_iterations=3)


@case(normal(3, 3))
def nested(x):
    def inner(i, y):
        def step(j, z):
            return j + 1, tf.cond(tf.reduce_sum(z) > 0, lambda: tf.sin(z) - x, lambda: z @ _WEIGHTS + x[j])

        return i + 1, tf.while_loop(lambda j, _: j <= i, step, (0, y), (tf.TensorShape(()), y.shape))[1]

    return tf.while_loop(lambda i, _: i < tf.shape(x)[0], inner, (0, x))[1]


@case(normal(2, 3), np.True_, np.False_)
def branches(x, p, q):
    def both():
        shared = tf.exp(x)
        return tf.cond(q, lambda: shared, lambda: shared * x), shared + 1, 1

    first, second, number = tf.cond(p, both, lambda: (x, -x, 2))
    return tf.cond(p, lambda: first * second, lambda: second), tf.cond(q, lambda: 1.0, lambda: 2.0), number


@case(normal(2, 3), np.True_)
def loop_in_branch(x, p):
    return tf.cond(p, lambda: counted(x)[1], lambda: x)


@case(normal(2, 3), np.False_, forms=["frames", "functional"])
def branch_of_two_sizes(x, p):
    return tf.cond(p, lambda: x, lambda: tf.concat([x, x * x], 0))


@case(normal(2, 3), np.int32(1), np.int32(-3))
def cases(x, i, j):
    return [tf.switch_case(each, [lambda: x, lambda: tf.sin(x), lambda: x * x]) for each in (i, j)]


@case(normal(2, 3))
def asserted(x):
    with tf.control_dependencies([tf.debugging.Assert(tf.reduce_max(x) < 99, ["too large", x])]):
        return x * 2


@case(positive(2, 3))
def asserted_in_a_branch(x):
    return tf.cond(x[0, 0] > 0, lambda: asserted(x), lambda: x)


@case(normal(2, 3))
def asserted_around_a_loop(x):
    with tf.control_dependencies([tf.debugging.assert_less(x, 99.0)]):
        return tf.map_fn(tf.nn.softmax, x)


@case(normal(2, 3))
def asserted_in_a_loop(x):
    return tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, asserted(y)), (0, x))[1]


@case(normal(5, 3))
def scans(x):
    sums = tf.scan(lambda total, row: tf.tanh(total + row), x, reverse=True)
    return sums, tf.map_fn(tf.nn.softmax, x), tf.foldl(lambda total, row: total * row + 1, x)


@case(normal(5, 3))
def windows(x):
    def step(i, total):
        return i + 1, total + tf.reshape(x[i : i + 2] * x[i, 0], [2, 3]) * tf.slice(x, [i, 0], [2, 3])

    return tf.while_loop(lambda i, _: i < tf.shape(x)[0] - 1, step, (0, tf.zeros([2, 3])))[1]


@case(normal(2, 3))
def array_read_back(x):
    def step(i, rows):
        return i + 1, rows.write(i, tf.sin(rows.read(i - 1)) * x)

    rows = tf.TensorArray(tf.float32, 4, clear_after_read=False).write(0, x)
    rows = tf.while_loop(lambda i, _: i < 4, step, (1, rows))[1]
    return rows.stack(), rows.size()


@case(positive(3) + 1.5)
def array_that_grows(x):
    def step(i, y, rows):
        return i + 1, y * x, rows.write(i, y)

    rows = tf.TensorArray(tf.float32, 0, dynamic_size=True)
    return tf.while_loop(lambda i, y, _: y[0] < 30, step, (0, x, rows))[2].stack()


@case(normal(2, 3), np.int32(1))
def array_by_hand(x, i):
    rows = tf.TensorArray(tf.float32, 3, clear_after_read=False).write(2, x).write(0, x * x).write(1, -x)
    spread = tf.TensorArray(tf.float32, 2, clear_after_read=False).scatter([1, 0], x)
    return rows.read(i), rows.read(2), rows.gather([2, 0]), rows.concat(), spread.stack()


@case(normal(3), forms=["functional", "lowered"])
def pushed(x):
    def step(i, rows):
        return i + 1, tf.raw_ops.TensorListPushBack(input_handle=rows, tensor=x ** tf.cast(i, tf.float32))

    rows = tf.raw_ops.EmptyTensorList(element_shape=[3], max_num_elements=-1, element_dtype=tf.float32)
    rows = tf.while_loop(lambda i, _: i < 4, step, (1, rows))[1]
    rows, last = tf.raw_ops.TensorListPopBack(input_handle=rows, element_shape=[3], element_dtype=tf.float32)
    return last, tf.raw_ops.TensorListStack(input_handle=rows, element_shape=[3], element_dtype=tf.float32)


@case(normal(2, 3), forms=["functional"])
def calls(x):
    @tf.function
    def layer(y):
        values, places = tf.math.top_k(y @ _WEIGHTS, 3)
        return tf.split(values, 3, 1)[2] * y, places

    return layer(tf.function(lambda y: layer(y)[0])(x))


class _Cell(types.SimpleNamespace):
    def __call__(self, x, state):
        weights = v1.get_variable("weights", initializer=_WEIGHTS, use_resource=False)
        state = tf.tanh(x @ _INPUT_WEIGHTS + state @ weights)
        return state, state

    def zero_state(self, batch, dtype):
        return tf.zeros([batch, 3], dtype)


@case(normal(2, 5, 4), forms=["frames"], unknown=2)
def dynamic_rnn(x, lengths=None):
    return v1.nn.dynamic_rnn(_Cell(output_size=3, state_size=3), x, lengths, dtype=tf.float32)


@case(normal(2, 5, 4), whole(2, 4), forms=["frames"], unknown=2)
def dynamic_rnn_with_lengths(x, lengths):
    return dynamic_rnn(x, lengths)
