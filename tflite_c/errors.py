"""The error tree. Each error is a `TFLiteError` and also the builtin that fits."""


class TFLiteError(Exception):
    """Base of every error that the package defines."""


class LibraryError(TFLiteError, OSError):
    """The C library could not be loaded."""


class UnsupportedError(TFLiteError, NotImplementedError):
    """The loaded library, or this platform, lacks a feature."""


class ModelError(TFLiteError, ValueError):
    """The file is not a model that can be run."""


class ModelFileError(ModelError, OSError):
    """The model's file could not be read."""


class ModelNotFoundError(ModelFileError, FileNotFoundError):
    """No file has the model's path."""


class MissingOperatorsError(ModelError, UnsupportedError):
    """The model uses operators that nothing here implements."""


class ArgumentError(TFLiteError, ValueError):
    """An argument has a value that cannot be used."""


class ShapeError(ArgumentError):
    """An array or a requested shape does not suit the model."""


class DTypeError(ArgumentError, TypeError):
    """A value cannot become the type that is needed without changing its meaning."""


class NotFoundError(TFLiteError, KeyError, IndexError):
    """No tensor or signature, or more than one, has this name or position."""

    # KeyError would print the message as a quoted repr.
    __str__ = Exception.__str__


class StateError(TFLiteError, RuntimeError):
    """The call is not possible in the object's present state."""


class ClosedError(StateError, ValueError):
    """The object has been closed."""


class BusyError(StateError):
    """Another call is using the interpreter."""


class RunError(TFLiteError, RuntimeError):
    """The library failed to prepare or run the model. The message ends with its own words."""


class DelegateError(RunError):
    """A delegate could not be created or applied."""


class CancelledError(RunError):
    """`cancel()` stopped the inference."""


class RunTimeoutError(CancelledError, TimeoutError):
    """The inference outlasted its `timeout`."""


class FallbackWarning(RuntimeWarning):
    """XNNPACK failed on a graph that it had accepted, so the default kernels run it."""


def with_coral_advice(message: str) -> str:
    """Adds the usual cause to a message that names libedgetpu or its operator."""
    if "edgetpu" not in message.lower():
        return message
    return (
        f"{message} Coral's own libedgetpu packages were built for TensorFlow 2.5, whose "
        "TfLiteRegistration is smaller than today's, so they crash current runtimes. Use a "
        "libedgetpu built for TensorFlow 2.17."
    )
