"""`sd.bitwise`, on int32."""

import numpy as np
import torch

from benchmarks.catalogue.table import N, Row, maker

BITS = maker(lambda generator, shape: generator.integers(-(1 << 31), 1 << 31, shape, np.int32))(N, N)
COUNTS = maker(lambda generator, shape: generator.integers(1, 32, shape, np.int32))(N, N)


def rotate_left(x, count):
    """PyTorch's right shift keeps the sign, so a mask clears the bits that it brings in."""
    return (x << count) | ((x >> (32 - count)) & ~(-1 << count))


def differing_bits(x, y):
    bits = x ^ y
    bits = bits - ((bits >> 1) & 0x55555555)
    bits = (bits & 0x33333333) + ((bits >> 2) & 0x33333333)
    return ((((bits + (bits >> 4)) & 0x0F0F0F0F) * 0x01010101) >> 24).sum()


ROWS = [
    Row("bitwise.and_", [BITS, BITS], torch.bitwise_and),
    Row("bitwise.or_", [BITS, BITS], torch.bitwise_or),
    Row("bitwise.xor", [BITS, BITS], torch.bitwise_xor),
    Row("bitwise.bitShift", [BITS, COUNTS], torch.bitwise_left_shift),
    Row("bitwise.bitShiftRight", [BITS, COUNTS], torch.bitwise_right_shift),
    Row("bitwise.bitRotl", [BITS, COUNTS], rotate_left),
    Row("bitwise.bitRotr", [BITS, COUNTS], lambda x, count: rotate_left(x, 32 - count)),
    Row("bitwise.bitsHammingDistance", [BITS, BITS], differing_bits),
]
