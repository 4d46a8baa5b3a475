"""Every error that turnsight raises on purpose. Each message is one line that names the cause."""


class TurnsightError(Exception):
    """The base of all errors in this package."""


class BundleError(TurnsightError):
    """A bundle or checkpoint is missing, damaged, or in a format that this release does not know."""


class InputError(TurnsightError):
    """An argument, an event or a data file is not what the call needs."""


class TranscriptError(InputError):
    """A transcript cannot be read."""


class UnknownFormatError(TranscriptError):
    """A file is in no format that turnsight reads."""


class EmptyFileError(UnknownFormatError):
    """A file holds nothing but white space."""


class UnknownStoreError(UnknownFormatError):
    """An SQLite database has tables or columns that no reader knows, as a newer agent may write."""


class ExportError(TurnsightError):
    """A bundle could not be made, or its graphs did not agree with PyTorch."""


class ServerError(TurnsightError):
    """The server of a language model cannot be reached, or does not give what an adapter needs."""


class AdapterWarning(UserWarning):
    """A model's hidden states differ from those that its adapter was trained on, or cannot be checked."""


class TranscriptWarning(UserWarning):
    """Part of a transcript was skipped, or it holds nothing to score."""


def first_line(error: BaseException) -> str:
    """Shorten another library's error, so that one of our messages can quote it."""
    text = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    return text.strip().partition("\n")[0] or type(error).__name__
