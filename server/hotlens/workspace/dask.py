"""Connecting to a Dask cluster, an optional extra."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from hotlens.model.problems import HotlensError

_CONNECT_SECONDS = 10


@contextmanager
def dask_client(address: str) -> Iterator[Any]:
    try:
        distributed = import_module("distributed")
    except ImportError:
        raise HotlensError(
            "--scheduler needs Dask; install Hotlens with its `dask` extra"
        ) from None
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise HotlensError(f"cannot reach the Dask scheduler at {address}: {error}") from None
    with client:
        yield client
