"""References that a method and its op class share. Each reduction takes `axis` and `keepdims` as NumPy's do."""

import numpy as np
from scipy import special


def _of_each(reduce, function):
    return lambda *arrays, **along: reduce(function(*arrays), **along)


def _keeping_dtype(reduce):
    return lambda x, **along: reduce(x, dtype=x.dtype, **along)


total, product = _keeping_dtype(np.sum), _keeping_dtype(np.prod)
norm1 = _of_each(total, np.abs)
largest_magnitude, least_magnitude, mean_magnitude = (_of_each(each, np.abs) for each in (np.max, np.min, np.mean))
squared_norm = _of_each(np.sum, np.square)
entropy = _of_each(np.sum, special.entr)
count_zero = _of_each(np.sum, np.logical_not)
dot = _of_each(np.sum, np.multiply)
manhattan = _of_each(norm1, np.subtract)
hamming = _of_each(np.mean, np.not_equal)
norm2 = np.linalg.vector_norm
euclidean = _of_each(norm2, np.subtract)


def log_entropy(x, **along):
    return np.log(entropy(x, **along))


def shannon_entropy(x, **along):
    return entropy(x, **along) / np.log(2)


def cosine_similarity(x, y, **along):
    x, y = np.broadcast_arrays(x, y)
    return dot(x, y, **along) / (norm2(x, **along) * norm2(y, **along))


def cosine_distance(x, y, **along):
    return 1 - cosine_similarity(x, y, **along)


def jaccard(x, y, **along):
    return 1 - np.minimum(x, y).sum(**along) / np.maximum(x, y).sum(**along)


def truncated(x, y):
    """Integer division toward zero."""
    return np.trunc(x / y).astype(np.result_type(x, y))


def scattered(combine):
    """The reference of a scatter that applies `combine(old, update)` for each index in turn."""

    def reference(ref, indices, updates):
        result = ref.copy()
        for position in np.ndindex(indices.shape):
            result[indices[position]] = combine(result[indices[position]], updates[position])
        return result

    return reference


def along(reference, axis=None, keepdims=False):
    """The reference of one reduction."""
    return lambda *arrays: reference(*arrays, axis=axis, keepdims=keepdims)
