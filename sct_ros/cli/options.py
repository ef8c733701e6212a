"""Command-line options, made from settings types."""

import argparse
from collections.abc import Collection
from typing import TypeVar

from msgspec import inspect

from sct_ros.storage import Settings, convert, describe

S = TypeVar("S", bound=Settings)


def add_settings(parser: argparse.ArgumentParser, kind: type[Settings], without: Collection[str] = ()) -> None:
    """An option for each field of a settings type. One that is on by default also gets a `--no-` form."""
    for field in describe(kind):
        if field.name in without:
            continue
        flag = "--" + field.name.replace("_", "-")
        about = field.description
        if isinstance(field.type, inspect.BoolType):
            parser.add_argument(
                flag, action=argparse.BooleanOptionalAction if field.default else "store_true", help=about
            )
            continue
        if isinstance(field.type, inspect.VarTupleType):
            parser.add_argument(flag, type=names, metavar="A,B,...", help=about)
            continue
        if isinstance(field.type, inspect.LiteralType):
            about += f": {', '.join(map(str, field.type.values))}"
        if field.default:
            about += f" (default {field.default})"
        if isinstance(field.type, inspect.FloatType):
            parser.add_argument(flag, type=float, metavar="N", help=about)
        else:
            parser.add_argument(flag, metavar="NAME", help=about)


def read_settings(arguments: argparse.Namespace, kind: type[S]) -> S:
    """The settings that the options of `add_settings` give, checked."""
    given = {field.name: getattr(arguments, field.name, None) for field in describe(kind)}
    return convert({name: value for name, value in given.items() if value is not None}, kind, "options")


def names(text: str) -> list[str]:
    return [part.strip() for part in text.split(",")]


def positive(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError("must be above 0")
    return float(text)


def whole(text: str) -> int:
    if int(text) < 0:
        raise argparse.ArgumentTypeError("must not be negative")
    return int(text)
