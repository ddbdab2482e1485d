"""Threads for background work, which do not refuse it while Python shuts down."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import cached_property
from typing import ParamSpec, TypeVar

from clarray.backends.support import hdf5_lock

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Workers(Executor):
    """Once the main thread has ended, as in `atexit`, Python's pools take no jobs. The caller then does them itself.

    So does one that holds h5py's lock, which a job may need.
    """

    def __init__(self, threads: int, name: str) -> None:
        self._threads, self._name = threads, name

    @cached_property
    def _pool(self) -> Executor:
        from concurrent.futures import ThreadPoolExecutor  # even this fails by then

        return ThreadPoolExecutor(self._threads, self._name)

    def submit(
        self, job: Callable[Arguments, Result], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Future[Result]:
        try:
            if not hdf5_lock.is_held():
                return self._pool.submit(job, *args, **kwargs)
        except RuntimeError as error:
            if "shutdown" not in str(error):
                raise
        done: Future[Result] = Future()
        try:
            done.set_result(job(*args, **kwargs))
        except Exception as error:
            done.set_exception(error)
        return done

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        if "_pool" in vars(self):
            self._pool.shutdown(wait, cancel_futures=cancel_futures)
