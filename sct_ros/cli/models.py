"""`sct train`."""

import os
from argparse import Namespace
from pathlib import Path

from sct_ros.errors import needs


def train(arguments: Namespace) -> None:
    """Train a recipe, or resume its training, and say where the bundle is."""
    with needs("train"):
        from sct_ros.training import loop
        from sct_ros.training.recipe import load_recipe
    recipe = load_recipe(arguments.recipe)
    recipe_file = Path(arguments.recipe)
    default_data = recipe_file.parent if recipe_file.is_file() else Path("data")
    bundle = loop.train(recipe, arguments.data or default_data, arguments.out or Path("runs", recipe.name))
    if os.environ.get("RANK", "0") == "0":  # under torchrun, only the first process speaks
        print(f"wrote {bundle}")
