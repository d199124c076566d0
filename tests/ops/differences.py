"""First and second derivatives of a NumPy function by central differences."""

import numpy as np


def gradients(function, arrays, step=1e-6):
    """The gradient of the scalar `function(arrays)` for each array, element by element."""
    arrays = [np.array(array) for array in arrays]
    slopes = [np.zeros(array.shape) for array in arrays]
    for array, slope in zip(arrays, slopes, strict=True):
        for position in np.ndindex(array.shape):
            centre = array[position]
            for sign in (1, -1):
                array[position] = centre + sign * step
                slope[position] += sign * function(arrays) / (2 * step)
            array[position] = centre
    return slopes


def curvatures(function, arrays, directions, step=1e-4):
    """The Hessian of `function` times `directions`: how each gradient changes along them."""
    ahead, behind = (
        gradients(function, [x + distance * v for x, v in zip(arrays, directions, strict=True)], step)
        for distance in (step, -step)
    )
    return [(a - b) / (2 * step) for a, b in zip(ahead, behind, strict=True)]
