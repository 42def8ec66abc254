"""Prints the table of speed ratios."""

import argparse
import os
import subprocess
import sys

from . import compiled, eager, features, layers, linear, training, transformed
from .timing import HEADER

GROUPS = {
    group.__name__: group
    for group in (
        *(training.lesson, training.process, training.tiny, training.others, training.large),
        *(training.predict, compiled.jit, compiled.tape, transformed.loops, transformed.batches),
        *(eager.scalars, eager.tensors, eager.transforms),
        *(layers.images, layers.sequences, layers.attention),
        *(linear.linear, features.startup, features.scaling),
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        epilog="\n".join(f"{name:12}{group.__doc__}" for name, group in GROUPS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("groups", nargs="*", metavar="GROUP", help="by default, all")
    parser.add_argument("--seed", type=int, default=0, help="draws the shapes of `others`")
    parser.add_argument("--cores", type=int, help="confine every library to this many (Linux)")
    parser.add_argument(
        "--avx2", action="store_true", help="hide AVX-512, except in `process` (Linux)"
    )
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"unknown group {unknown.pop()}; choose from {', '.join(GROUPS)}")
    if options.here:
        if options.avx2:
            from .processor import hide_avx512

            hide_avx512()
        for result in GROUPS[options.groups[0]](options.seed):
            print(result if isinstance(result, str) else result.row(), flush=True)
        return
    if options.cores:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.cores])
    os.environ["TINYGRAD_VN_CACHE"] = "off"  # Compiling counts, unless a row says otherwise.
    print(HEADER, flush=True)
    for name in options.groups or GROUPS:
        # A process for each, so that one group's imports do not slow another's garbage collection.
        subprocess.run(
            [
                sys.executable,
                "-m",
                "benchmarks",
                name,
                f"--seed={options.seed}",
                "--here",
                *["--avx2"] * options.avx2,
            ],
            check=True,
        )


main()
