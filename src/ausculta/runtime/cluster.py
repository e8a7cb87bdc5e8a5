"""Connection to a Dask scheduler, exposed as an `Executor`."""

import ipaddress
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import Protocol
from urllib.parse import urlsplit

from ausculta.core.errors import InputError, import_extra

_CONNECT_TIMEOUT_SECONDS = 20


class Cluster(Protocol):
    """A Dask cluster object, such as dask-jobqueue's `SLURMCluster`. It supplies its own TLS certificates."""

    @property
    def scheduler_address(self) -> str:
        """The address of the cluster's scheduler."""


Scheduler = str | Cluster


@contextmanager
def connect_to_scheduler(scheduler: Scheduler) -> Iterator[tuple[Executor, int]]:
    """Yield an executor for `scheduler`, and the current total thread count of its workers (at least 1).

    Raises:
        InputError: If the connection fails, or `validate_tls_address` rejects the scheduler or a worker.
    """
    address = scheduler if isinstance(scheduler, str) else scheduler.scheduler_address
    validate_tls_address(address)
    distributed = import_extra("distributed", "cluster")
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        tls_hint = " Check the certificates under `distributed.comm.tls` in Dask's settings." * address.startswith(
            "tls"
        )
        raise InputError(f"Cannot connect to the Dask scheduler at {address}: {error}.{tls_hint}") from error
    with client:
        # A scheduler reached through a tunnel may still use unencrypted connections to its workers.
        thread_counts = client.nthreads()
        for worker_address in thread_counts:
            validate_tls_address(worker_address)
        yield client.get_executor(pure=False), max(1, sum(thread_counts.values()))


def validate_tls_address(address: str) -> None:
    """Check that a Dask scheduler or worker `address` uses TLS or a loopback host.

    Raises:
        InputError: If `address` is malformed, or is not loopback and its scheme is not `tls`.
    """
    try:
        url = urlsplit(address if "://" in address else f"tcp://{address}")
        is_secure = url.scheme == "tls" or url.hostname == "localhost"
        is_secure = is_secure or ipaddress.ip_address(url.hostname or "").is_loopback
    except ValueError:
        is_secure = False
    if not is_secure:
        raise InputError(
            f"Dask address {address!r} is not a loopback address, and patient data is transmitted only over TLS. "
            "Start the cluster with TLS certificates and pass its tls:// address."
        )
