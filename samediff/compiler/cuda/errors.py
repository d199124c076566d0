"""The errors of a GPU."""

from samediff.core.errors import OutOfMemoryError, SameDiffError


class DeviceError(SameDiffError, RuntimeError):
    """The GPU, its driver or a library for it is missing, or has failed."""


class DeviceMemoryError(DeviceError, OutOfMemoryError):
    """The GPU has too little free memory. The call changed nothing."""
