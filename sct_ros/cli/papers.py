"""`sct reproduce`."""

import sys
import time
from argparse import Namespace

from msgspec.structs import replace

from sct_ros.errors import SctError, needs
from sct_ros.papers.tables import MissingDataError, Table, every_table, named


def reproduce(arguments: Namespace) -> None:
    """Print a table, or all in their order of importance, training the models where need be; or list the tables."""
    tables = every_table()
    if not arguments.table:
        print("\n".join(f"{name:<18}{table.title}" for name, table in tables.items()))
        return
    deadline = time.monotonic() + 60 * arguments.minutes if arguments.minutes else None
    if arguments.table.lower() != "all":
        _print_table(named(arguments.table, tables, "table"), arguments, deadline)
        return
    if arguments.rows:
        raise SctError("--rows needs the name of one table")
    for name, table in tables.items():
        try:
            _print_table(table, arguments, deadline)
        except MissingDataError as error:
            print(f"{name} is not run: {error}", file=sys.stderr)
        print()


def _print_table(table: Table, arguments: Namespace, deadline: float | None) -> None:
    spellings = {name: name for name in table.rows}
    row_names = [named(name, spellings, "row") for name in arguments.rows or table.rows]
    budget = table.budgets[arguments.budget]
    if arguments.epochs:
        budget = replace(budget, epochs=arguments.epochs, rtn_epochs=None)
    with needs("train"):
        from sct_ros.papers.runs import Runs
    runs = Runs(table, budget, arguments.data, arguments.out, deadline)
    for line in runs.lines({name: table.rows[name] for name in row_names}):
        if runs.processes.is_leader:
            print(line, flush=True)
