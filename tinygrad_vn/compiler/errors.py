"""The two ways in which a call can fail to be compiled."""

from typing import Literal


class TraceError(TypeError):
    """The function does something that compiled code could not repeat with other inputs."""


class UncompiledWarning(UserWarning):
    """A function under `jit` runs as plain Python. Its results are right, only slower."""


class Uncompilable(BaseException):
    """This call has to run as plain Python, and nothing has changed so far.

    It passes through the user's code, whose `except Exception` must not stop it.

    Args:
        reason: Completes the sentence "f runs uncompiled, because …".
        scope: "always" if no later call would fare better. "call" if the next may. "setup" for
            what a function may well do once, such as making its weights, but not every time.
        expected: Whether this is so usual that it gets no warning.
    """

    def __init__(
        self,
        reason: str,
        scope: Literal["always", "call", "setup"] = "always",
        expected: bool = False,
    ) -> None:
        super().__init__(reason)
        self.reason, self.scope, self.expected = reason, scope, expected


class TooLarge(Uncompilable):
    """Compiling would take longer than it is likely to save."""
