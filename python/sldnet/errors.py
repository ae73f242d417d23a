"""The one exception that a user is meant to see."""


class SldnetError(Exception):
    """A mistake that the user can mend. The message names the file and the cause."""
