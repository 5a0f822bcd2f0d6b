"""The errors that a user can cause, and how their messages are worded."""

import difflib
import traceback
from collections.abc import Iterable, Sequence

MAX_MESSAGE = 500  # characters


class NctrError(ValueError):
    """A mistake in a user's input. Its message is one line that names the cause."""


class Rejected(NctrError):
    """Input that the engine refuses. `reason` is the short name that it is counted under."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = str(reason)


class Uneven(Rejected):
    """The rows of a block differ in their meta, and cannot all be treated alike. They are then given apart."""

    def __init__(self) -> None:
        super().__init__("meta", "the rows of one block differ too much in their meta")


class Fault(Rejected):
    """A recognizer's own failure: an exception, or a result that its interface does not allow."""

    def __init__(self, model: str, error: BaseException, rows: Sequence[int] = ()) -> None:
        super().__init__("recognizer", f"model {model} failed: {described(error)}")
        self.model, self.error, self.cause = model, error, type(error).__name__
        self.rows = rows  # their numbers among those that it was given; none if a job or the like failed


def described(error: BaseException) -> str:
    """Any error in one short line. One that was not worded for users is given with its type."""
    text = str(error) if isinstance(error, NctrError) else "".join(traceback.format_exception_only(error))
    return " ".join(text.split())[:MAX_MESSAGE].encode(errors="backslashreplace").decode()


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of an error message about `name`: the nearest known name, or else the first few."""
    names = list(known)
    if close := difflib.get_close_matches(name.lower(), names, n=1):
        return f"did you mean {close[0]!r}?"
    return f"known: {', '.join(names[:20]) or 'none'}{', ...' if len(names) > 20 else ''}"
