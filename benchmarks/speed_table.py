"""Taking and printing the cells of the speed table."""

import re
from pathlib import Path

import numpy as np


def figure(value):
    return f"{value:,.{1 if value < 100 else 0}f}"


def cell(measure, inputs, warm_up=0):
    """p50 / p99 of what `measure` gives, or the median alone of a few samples."""
    times = [measure(each) for each in inputs][warm_up:]
    return " / ".join(map(figure, np.percentile(times, (50, 99) if len(times) >= 20 else (50,))))


def row(name, cells):
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def megabytes(status, key="VmHWM"):
    """From a process's status file: its peak, or with VmRSS what it holds now."""
    return int(re.search(rf"{key}:\s*(\d+)", status)[1]) / 1024


def status_of(process):
    return Path(f"/proc/{process.pid}/status").read_text()
