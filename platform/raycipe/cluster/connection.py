"""Joining a Ray cluster, or starting a private one."""

import logging
import os
import secrets
import socket
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from raycipe.cluster import ray_internals
from raycipe.cluster.cuda import usable_gpus
from raycipe.errors import UserError
from raycipe.storage.store import is_in_working_dir
from raycipe.utils.versions import source_roots

log = logging.getLogger(__name__)

SPARE_CPUS = 3
"""Logical CPUs beyond the real ones. Ray's coordinating tasks reserve some, and do next to no work."""
_CORES_VARIABLE = "RAYCIPE_PRIVATE_CLUSTER_CORES"
# Ray starts these without the job's runtime environment, so they would never get work. Each polls all the same.
_NO_SPARE_WORKERS = {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}
_UNWATCHED = {
    "RAY_enable_metrics_collection": "0",
    "REPORTER_UPDATE_INTERVAL_MS": "60000",
    "EVENT_AGENT_REPORT_INTERVAL_SECONDS": "5",
}
"""Without a dashboard nobody reads what Ray gathers about itself, and gathering it takes the workers' cores."""
_QUIET: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR}


def private_cores() -> int | None:
    """The real cores of a cluster that Raycipe started; None on any other."""
    cores = os.environ.get(_CORES_VARIABLE)
    return int(cores) if cores else None


def is_connected() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def on_node(node_id: str) -> Any:
    """The `scheduling_strategy` for this node and no other."""
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    return NodeAffinitySchedulingStrategy(node_id, soft=False)


@contextmanager
def connect() -> Iterator[None]:
    """Be connected to Ray: the caller's own connection, else a running cluster, else a private one."""
    if is_connected():
        yield
        return
    address = _running_cluster()
    plain = {} if sys.stderr.isatty() else {"RAY_COLOR_PREFIX": "0"}  # Ray would colour its notices in a log too
    with environment(plain), _joined(address) if address else private_cluster():
        yield


def _running_cluster() -> str | None:
    """`$RAY_ADDRESS`, which `ray job submit` sets, or what `ray start` left on this machine if it answers."""
    if address := os.environ.get("RAY_ADDRESS"):
        return None if address == "local" else address
    temporary = os.environ.get("RAY_TMPDIR") or (sys.platform == "linux" and os.environ.get("TMPDIR")) or "/tmp"
    with suppress(OSError, ValueError):
        address = Path(temporary, "ray", "ray_current_cluster").read_text().strip()
        host, _, port = address.rpartition(":")
        socket.create_connection((host.strip("[]"), int(port)), timeout=2).close()
        return address
    return None


@contextmanager
def _joined(address: str) -> Iterator[None]:
    import ray

    try:
        ray.init(address=address, runtime_env=_submitted_code(), **_QUIET)
    except ray.exceptions.AuthenticationError:
        raise UserError(
            f"the Ray cluster at {address} wants its token: put it in RAY_AUTH_TOKEN or ~/.ray/auth_token"
        ) from None
    except (ConnectionError, ValueError) as error:
        raise UserError(
            f"cannot join the Ray cluster at {address}: {error}\nRAY_ADDRESS must be HOST:PORT, auto or local. "
            "With a dashboard's http:// address, use `ray job submit`"
        ) from None
    try:
        yield
    finally:
        ray.shutdown()


def _submitted_code() -> dict[str, Any] | None:
    """Under `--working-dir`, workers must import the uploaded source roots, as the driver did."""
    if not is_in_working_dir(__file__) or "PYTHONPATH" in ray_internals.submitted_variables():
        return None
    # Relative, because each node unpacks the upload in a place of its own and starts its workers there.
    roots = [os.path.relpath(root.parent) for root in source_roots()]
    return {"env_vars": {"PYTHONPATH": os.pathsep.join(roots)}}


@contextmanager
def loopback_settings() -> Iterator[str]:
    """For a Ray on loopback that reports to nobody. Yields the home folder to start its head with."""
    settings = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this makes loopback the node's address
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_worker_niceness": "0",
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "NCCL_SOCKET_IFNAME": "lo",
        # glibc would hand every step's tensors back to the kernel and fault them in again.
        "MALLOC_MMAP_THRESHOLD_": str(128 << 20),
        "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
        "MALLOC_ARENA_MAX": "1",  # training runs on a second thread, whose own arena would ignore those two
        "THP_MEM_ALLOC_ENABLE": "1",  # huge pages for PyTorch's large tensors, so far fewer faults
    }
    with environment(settings), tempfile.TemporaryDirectory(prefix="raycipe-") as home:
        ray_internals.reread_loopback_setting()
        # Ray asks the metadata services which cloud this is, statistics on or off, unless its home has this file.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        yield home


@contextmanager
def private_cluster(**options: Any) -> Iterator[Any]:
    """Start Ray on loopback, with no usage statistics and no request to a cloud's metadata service."""
    # The token stays: Ray remembers it for the life of the process, so a second cluster must use the same.
    os.environ["RAY_AUTH_TOKEN"] = os.environ.get("RAY_AUTH_TOKEN") or secrets.token_hex(32)
    with loopback_settings() as home:
        import ray

        cores = ray_internals.machine_cores()
        options = {
            "num_cpus": cores + SPARE_CPUS,
            "num_gpus": usable_gpus(),
            "include_dashboard": False,
            **_QUIET,
            **options,
        }
        is_watched = options["include_dashboard"] or options["log_to_driver"]
        workers_home = {"env_vars": {"HOME": str(Path.home())}}
        log.info("Starting Ray on this machine")
        with environment({_CORES_VARIABLE: str(cores)}):
            try:
                with (
                    environment({"HOME": home, **_NO_SPARE_WORKERS, **({} if is_watched else _UNWATCHED)}),
                    nullcontext() if is_watched else ray_internals.quick_start(),
                ):
                    context = ray.init(address="local", runtime_env=workers_home, **options)
                yield context
            finally:
                ray.shutdown()


@contextmanager
def environment(variables: Mapping[str, str | None]) -> Iterator[None]:
    """Set these variables for a while; None unsets one."""
    before = {name: os.environ.get(name) for name in variables}
    _set_variables(variables)
    try:
        yield
    finally:
        _set_variables(before)


def _set_variables(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
