"""Command-line options, made from settings types."""

import argparse
from collections.abc import Collection
from typing import TypeVar

from msgspec import inspect

from sct_ros.storage import Settings, convert, describe

S = TypeVar("S", bound=Settings)


def add_settings(parser: argparse.ArgumentParser, kind: type[Settings], without: Collection[str] = ()) -> None:
    for field in describe(kind):
        if field.name in without:
            continue
        flag, about = "--" + field.name.replace("_", "-"), field.description
        if isinstance(field.type, inspect.BoolType):
            parser.add_argument(flag, action=argparse.BooleanOptionalAction, help=about)
        elif isinstance(field.type, inspect.VarTupleType):
            parser.add_argument(
                flag, type=lambda text: [part.strip() for part in text.split(",")], metavar="A,B,...", help=about
            )
        else:
            choices = (
                f": {', '.join(map(str, field.type.values))}" if isinstance(field.type, inspect.LiteralType) else ""
            )
            default = f" (default {field.default})" if field.default else ""
            number = isinstance(field.type, inspect.FloatType)
            parser.add_argument(
                flag, type=float if number else str, metavar="N" if number else "NAME", help=about + choices + default
            )


def read_settings(arguments: argparse.Namespace, kind: type[S]) -> S:
    given = {field.name: getattr(arguments, field.name, None) for field in describe(kind)}
    return convert({name: value for name, value in given.items() if value is not None}, kind, "options")


def positive(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError("must be above 0")
    return float(text)


def whole(text: str) -> int:
    if int(text) < 0:
        raise argparse.ArgumentTypeError("must not be negative")
    return int(text)
