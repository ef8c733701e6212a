"""`sct train`."""

import os
from argparse import Namespace
from pathlib import Path

from sct_ros.errors import require


def train(arguments: Namespace) -> None:
    recipe = require("sct_ros.training.recipe", "train").load_recipe(arguments.recipe)
    data = arguments.data or (Path(arguments.recipe).parent if Path(arguments.recipe).is_file() else Path("data"))
    bundle = require("sct_ros.training.loop", "train").train(recipe, data, arguments.out or Path("runs", recipe.name))
    if os.environ.get("RANK", "0") == "0":  # under torchrun
        print(f"wrote {bundle}")
