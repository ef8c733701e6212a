"""`sct train`."""

import os
from argparse import Namespace
from pathlib import Path

from sct_ros.errors import needs


def train(arguments: Namespace) -> None:
    with needs("train"):
        from sct_ros.training import loop
        from sct_ros.training.recipe import load_recipe
    recipe = load_recipe(arguments.recipe)
    data = arguments.data or (Path(arguments.recipe).parent if Path(arguments.recipe).is_file() else Path("data"))
    bundle = loop.train(recipe, data, arguments.out or Path("runs", recipe.name))
    if os.environ.get("RANK", "0") == "0":  # under torchrun
        print(f"wrote {bundle}")
