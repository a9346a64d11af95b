"""The failures that a user can cause, and so must be able to read."""


class GraphcError(Exception):
    """An expected failure. Its message names the place and the cause, and commands show it with no traceback."""


class GraphcWarning(UserWarning):
    """Something that the user should know, where the work can go on."""
