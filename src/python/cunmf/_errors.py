"""The library's exceptions, each also the built-in kind that scikit-learn's users catch."""


class Error(Exception):
    """Base of everything that cunmf raises."""


class InvalidOption(Error, ValueError):
    """A parameter is out of range, or does not go with another."""


class InvalidInput(Error, ValueError):
    """A matrix or file is negative, not finite, mis-shaped or malformed."""


class WriteError(Error, OSError):
    """A folder cannot be written, or holds files that must not be replaced."""


class OutOfMemory(Error, MemoryError):
    """A job was refused before it started. The message gives the bytes needed and available."""


class DeviceError(Error, RuntimeError):
    """The GPU is missing, a CUDA call failed, or a result failed its check."""


class OutOfDeviceMemory(DeviceError, MemoryError):
    """The GPU has too little memory. The message gives the bytes needed and free."""


class DeadComponentWarning(UserWarning):
    """Some components add nothing to the model."""


class RankAtEdgeWarning(UserWarning):
    """A better rank may lie outside those that were tried."""


class GpuFailureWarning(RuntimeWarning):
    """A GPU began the work and failed, so the CPU did it again."""


# When one process fails, the others raise the first of these that fits its error, or else the last.
SHARED_KINDS = (
    InvalidOption, InvalidInput, OutOfDeviceMemory, DeviceError,
    KeyboardInterrupt, MemoryError, TypeError, ValueError, Error,
)  # fmt: skip
