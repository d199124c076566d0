"""PyTorch's forms that several namespaces need."""

import torch


def largest(x, axis):
    """`amax` has the faster forward pass, and `max` the faster backward one."""
    return x.max(axis).values if x.requires_grad else x.amax(axis)


def smallest(x, axis):
    return x.min(axis).values if x.requires_grad else x.amin(axis)


def norm(order):
    return lambda x, axis: torch.linalg.vector_norm(x, order, axis)


def clip_by_norm(x, limit, axis=None):
    return x * (limit / torch.linalg.vector_norm(x, dim=axis, keepdim=True)).clamp(max=1)


def channels_last(function):
    """`function`, which takes its channels on axis 1, for arrays that have them last. Only strides change."""
    return lambda x, *rest, **keywords: function(x.movedim(-1, 1), *rest, **keywords).movedim(1, -1)
