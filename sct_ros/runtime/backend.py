"""What a back end is: something that runs a bundle's graphs on tensors bound by name."""

from abc import ABC, abstractmethod

import numpy as np

from sct_ros.bundle.archive import Tensors


class Backend(ABC):
    name: str
    note = ""  # why this back end serves, or what it is waiting for
    building = False  # whether a faster back end is being prepared

    def run(self, graph: str, inputs: Tensors) -> Tensors:
        """Any number of rows. The outputs are the caller's to keep."""
        rows, most = len(inputs["points"]), self.most_rows(graph, inputs["points"].shape[1])
        if rows <= most:
            return self.run_batch(graph, inputs)
        pieces = [
            self.run_batch(graph, {name: tensor[at : at + most] for name, tensor in inputs.items()})
            for at in range(0, rows, most)
        ]
        return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}

    def most_rows(self, graph: str, points: int) -> int:
        """On a CPU, a batch that stays in the cache is faster than a larger one."""
        return max(1, 8192 // points)

    @abstractmethod
    def run_batch(self, graph: str, inputs: Tensors) -> Tensors: ...

    def close(self) -> None:  # noqa: B027
        """Release the device."""
