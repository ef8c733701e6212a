"""`sct reproduce`."""

from argparse import Namespace

from msgspec.structs import replace

from sct_ros.errors import needs
from sct_ros.papers.tables import every_table, named


def reproduce(arguments: Namespace) -> None:
    """Print a table, training its models where need be; or list the tables."""
    tables = every_table()
    if not arguments.table:
        print("\n".join(f"{name:<18}{table.title}" for name, table in tables.items()))
        return
    table = named(arguments.table, tables, "table")
    spellings = {name: name for name in table.rows}
    row_names = [named(name, spellings, "row") for name in arguments.rows or table.rows]
    budget = table.budgets[arguments.budget]
    budget = replace(budget, epochs=arguments.epochs or budget.epochs)
    with needs("train"):
        from sct_ros.papers.runs import Runs
    runs = Runs(table, budget, arguments.data, arguments.out)
    for line in runs.lines({name: table.rows[name] for name in row_names}):
        if runs.processes.is_leader:
            print(line, flush=True)
