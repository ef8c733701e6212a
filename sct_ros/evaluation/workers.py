"""Running one job for each input: on local processes that end with their parent, or on a Dask cluster."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import as_completed
from contextlib import suppress
from multiprocessing.connection import Connection, wait

from sct_ros.errors import SctError, needs

Job = Callable[[], str]  # can be pickled; returns what went wrong, or nothing
Outcomes = Generator[tuple[str, str], None, None]  # each job's name and what it returned, as they finish


def run_on_processes(jobs: Mapping[str, Job], processes: int) -> Outcomes:
    """A worker that dies, as when memory runs out, fails only its own job. Closing the generator ends all workers."""
    waiting = list(jobs)
    idle: list[_Worker] = []
    busy: dict[_Worker, str] = {}  # the name of each one's job
    try:
        while waiting or busy:
            while waiting and len(busy) < processes:
                worker = idle.pop() if idle else _Worker()
                busy[worker] = waiting.pop(0)
                worker.start(jobs[busy[worker]])
            ready = wait([worker.pipe for worker in busy])
            for worker in [worker for worker in busy if worker.pipe in ready]:
                outcome = worker.outcome()
                name = busy.pop(worker)
                if worker.is_alive():
                    idle.append(worker)
                yield name, outcome
    finally:
        for worker in [*idle, *busy]:
            worker.kill()


def run_on_dask(jobs: Mapping[str, Job], scheduler: str) -> Outcomes:
    """`scheduler` is an address such as tcp://127.0.0.1:8786."""
    with needs("dask"):
        from distributed import Client
    try:
        client = Client(scheduler, timeout=15)
    except (OSError, ValueError) as error:
        raise SctError(f"no Dask scheduler answers at {scheduler}: {error}") from error
    with client:
        executor = client.get_executor(pure=False)
        names = {executor.submit(job): name for name, job in jobs.items()}
        for future in as_completed(names):
            failure = future.exception()
            yield names[future], f"its worker failed: {failure!r}" if failure else future.result()


class _Worker:
    """A process that does one job after another."""

    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, other_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(other_end,))
        self._process.start()
        other_end.close()

    def start(self, job: Job) -> None:
        with suppress(ConnectionError):  # it has died, which `outcome` reports
            self.pipe.send(job)

    def outcome(self) -> str:
        try:
            return self.pipe.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            code = self._process.exitcode or 0
            return f"its worker was ended by signal {-code}" if code < 0 else f"its worker exited with code {code}"

    def is_alive(self) -> bool:
        return self._process.is_alive()

    def kill(self) -> None:
        self._process.kill()
        self._process.join()


def _serve(pipe: Connection) -> None:
    """The main function of a worker."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which then ends its workers
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            job = pipe.recv()
            try:
                outcome = job()
            except Exception as error:
                outcome = f"its worker failed: {error!r}"
            pipe.send(outcome)


def _exit_with_parent() -> None:
    """The system closes the pipe on which `join` waits, even if the parent is killed."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
