"""The `tinygrad-vn` command: demo, train, predict and explain."""

import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from .arguments import parser
from .console import complain, prepare_streams, report

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, by default the process's, and give its exit status."""
    prepare_streams()
    arguments = sys.argv[1:] if argv is None else argv
    options = parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: complain(f"warning: {message}")
            import_module(f".{options.command}", __name__).run(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        complain("interrupted")
        return 130
    except BrokenPipeError:  # As after `| head`. Python would try to flush once more on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (OSError, ValueError, TypeError, ArithmeticError, RuntimeError, MemoryError) as error:
        report(error, arguments)
        return 1
    return 0
