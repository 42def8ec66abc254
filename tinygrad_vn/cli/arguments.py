"""The commands and their options."""

import argparse
import math
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from .. import __version__
from .console import PROGRAM, complain

_DATA = "a CSV file; or mnist, mnist-sample, fashion-mnist, or a folder of their IDX files"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if message.startswith("unrecognized") and "--" not in message:
            message += ". Each option takes one word, as in --target Sales --hidden 120,84"
        complain(f"error: {message}. See {self.prog} --help.")
        self.exit(2)


def parser() -> argparse.ArgumentParser:
    """The parser. Each command is the module of its name, with a function `run(options)`."""
    top = _Parser(prog=PROGRAM, description="Train a model, and explain any one of its weights.")
    top.add_argument("--version", action="version", version=f"{PROGRAM} {__version__}")
    commands = top.add_subparsers(
        dest="command", required=True, metavar="{demo,train,predict,explain}"
    )

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    add = command("demo", "run both lessons and save their pictures").add_argument
    add("--out", type=Path, default="tinygrad-vn-demo", metavar="DIR", help="default: %(default)s")

    train = command("train", "fit a model, score it on held-out rows and save it")
    add = train.add_argument
    add("data", metavar="DATA", help=_DATA)
    add("--out", type=Path, metavar="MODEL", help="default: a new file named after DATA")
    add("--target", metavar="COLUMN", help="the column to predict; default: the last")
    for name, meaning in {
        "features": "the columns to predict from; default: all others",
        "ignore": "columns to leave out",
        "categorical": "columns that hold categories, exactly as typed",
    }.items():
        add(f"--{name}", action="append", default=[], metavar="A,B", help=meaning)
    add("--task", choices=["regression", "classification"], help="default: as the target suggests")
    add("--hidden", type=_counts, metavar="120,84", help="the units of each hidden layer")
    add("--activation", metavar="NAME", help="of the hidden layers; default: relu")
    add("--epochs", type=_count, metavar="N", help="the most passes over the rows")
    add("--batch-size", type=_count, metavar="N", help="the rows in each step")
    add("--lr", type=float, metavar="RATE", help="the learning rate")
    add("--l2", type=_factor, default=0.0, metavar="X", help="adds X * sum(w^2) to the loss")
    add("--test-size", type=_share, default=0.2, metavar="SHARE", help="held out; default: 0.2")
    add("--seed", type=int, default=0, metavar="N", help="of the split and the weights; default: 0")

    predict = command("predict", "write each row with the model's prediction, as CSV")
    explain = command("explain", "print the chain rule for one weight on one row")
    for user in (predict, explain):
        user.add_argument("model", type=Path, metavar="MODEL", help="a file that train saved")
        user.add_argument("data", metavar="DATA", help=_DATA)
    predict.add_argument("--out", type=Path, metavar="FILE", help="default: standard output")
    add = explain.add_argument
    add(
        "weight",
        metavar="WEIGHT",
        help="w2_1_3 is layer 2, node 1 to node 3; b1_3; theta_1; or a linear model's column",
    )
    add("--class", dest="label", metavar="LABEL", help="with a column: whose weight, among classes")
    add("--row", type=_count, default=1, metavar="N", help="the sample, counted from 1")
    add("--target", metavar="COLUMN", help="default: the column that the model was trained on")
    add("--lang", choices=["en", "vi"], default="en", help="default: en")
    add("--top", type=_count, default=5, metavar="N", help="how many paths to list; default: 5")
    add("--out", type=Path, metavar="FILE", help="save as .svg .png .pdf .dot .tex .txt .html")

    for reader in (train, predict, explain):
        add = reader.add_argument_group("reading a table").add_argument
        add("--missing", choices=["error", "drop", "mean"], default="error", help="for empty cells")
        add("--header", action=argparse.BooleanOptionalAction, help="whether a row names columns")
        add("--decimal", choices=[".", ","], metavar="MARK", help='"." or ","')
        add("--encoding", metavar="NAME", help="such as cp1258 or cp1252; default: UTF-8")
    return top


def _count(text: str) -> int:
    if not text.strip().isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)


def _counts(text: str) -> list[int]:
    return [_count(part) for part in text.split(",")]


def _factor(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 up, such as 0.01")


def _share(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or float(text) >= 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a share from 0 to below 1, such as 0.2")
    return float(text)
