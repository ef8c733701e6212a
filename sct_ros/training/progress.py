"""Telling the user how training goes."""

import json
import time
from typing import TextIO

from tqdm import tqdm

from sct_ros.training.validation import Figures

LINE_INTERVAL = 10.0  # seconds between the lines of a log


class Progress:
    """A bar on a terminal. Where `stream` is a file or a pipe, a line now and then, which is flushed at once."""

    def __init__(self, first_step: int, steps: int, stream: TextIO, silent: bool) -> None:
        self._first_step = first_step
        self._steps = steps
        self._stream = stream
        self._silent = silent
        self._bar = tqdm(total=steps, initial=first_step, unit="step", disable=True if silent else None)
        self._start = time.monotonic()
        self._next_line = self._start

    def stepped(self, step: int, loss: float) -> None:
        """Call it after each step."""
        self._bar.set_postfix(loss=f"{loss:.2f}", refresh=False)
        self._bar.update()
        now = time.monotonic()
        if now >= self._next_line and not self._stream.isatty():
            self._next_line = now + LINE_INTERVAL
            seconds_left = (now - self._start) / (step - self._first_step) * (self._steps - step)
            self.say(f"{step}/{self._steps} steps, loss {loss:.2f}, {tqdm.format_interval(seconds_left)} left")

    def validated(self, step: int, figures: Figures) -> None:
        self.say(f"step {step}: {json.dumps(figures)}")

    def say(self, line: str) -> None:
        if not self._silent:
            tqdm.write(line, self._stream)
            self._stream.flush()

    def close(self) -> None:
        self._bar.close()
