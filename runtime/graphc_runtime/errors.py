"""The failures that a user can cause, and so must be able to read."""


class GraphcError(Exception):
    """An expected failure. Its message names the place and the cause, and commands show it with no traceback."""


class InternalError(GraphcError):
    """A fault in graphc itself. Its cause is the exception that showed it."""

    @classmethod
    def of(cls, cause: Exception) -> InternalError:
        detail = f"{type(cause).__name__}: {cause}".splitlines()[0][:200]
        return cls(
            f"graphc failed inside ({detail})\n"
            "note: this is a bug in graphc\n"
            "help: please report it on the project's issue tracker, with your spec and the output of "
            "`graphc --version`; GRAPHC_TRACEBACK=1 makes a command show where it happened"
        )


class GraphcWarning(UserWarning):
    """Something that the user should know, where the work can go on."""
