"""Makes a Ray job's worker processes serve, and finds them.

    ray.init(runtime_env={"worker_process_setup_hook": "profctl.ray.setup"})
    ...
    profctl.capture(profctl.ray.workers(), duration=5)

Each worker leaves its address in Ray's key-value store. A list of nodes would not do: some have
none of the job's workers, and some have more than the 512 that a bare host name stands for.
"""

import contextlib
import ipaddress
import logging
import os
import re
import warnings
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from profctl import _worker
from profctl._error import Error

__all__ = ["setup", "workers"]

_NAMESPACE = b"profctl"
# Where srun or mpirun started Ray, these number its nodes, and every worker inherits them.
_NODE_RANKS = ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID"]


def setup() -> None:
    """Ray's `worker_process_setup_hook`. The environment gives the settings, as for `serve`.

    It logs a failure and never raises one, since Ray would end the worker.
    """
    try:
        context = _connected_ray().get_runtime_context()
        job, host = context.get_job_id(), _listening_host()
        with _hidden(_NODE_RANKS):
            name = os.environ.get("PROFCTL_JOB", "").strip() or job
            server = _worker.serve_in_pool(name, spare_listen=_address(host, 0))
        # One request lists the keys, so they hold all that is needed of a worker that serves.
        key = f"{job}/{context.get_node_id()}/{context.get_worker_id()}/{server.port}/{host}"
        _store()._internal_kv_put(key, server.error or "", namespace=_NAMESPACE)
    except Exception as error:
        logging.getLogger("profctl").warning("profctl: Ray's setup hook failed: %s", error)


def workers(job: str | None = None) -> list[str]:
    """The addresses of a job's live workers, for `capture`, `snapshot` and `--workers`.

    `job` is Ray's id for it, such as "01000000", and by default the caller's. It warns of workers
    that could not serve, and raises `profctl.Error` if none does.
    """
    ray = _connected_ray()
    job = job or ray.get_runtime_context().get_job_id()
    nodes = {node["NodeID"]: node["NodeManagerAddress"] for node in ray.nodes() if node["Alive"]}
    alive = import_module("ray._private.state").workers()
    own_ip = ray.util.get_node_ip_address()
    addresses, failed = set(), []
    for key in _store()._internal_kv_list(f"{job}/", namespace=_NAMESPACE):
        _, node, worker, port, host = key.decode().split("/", 4)
        if node not in nodes or worker not in alive:
            continue
        if port == "0":
            failed.append(key)
        else:
            addresses.add(_address(_host_to_ask(host, nodes[node], own_ip), int(port)))
    if failed:
        why = _store()._internal_kv_get(failed[0], namespace=_NAMESPACE).decode()
        message = f"{len(failed)} of Ray job {job}'s workers cannot serve: {why}"
        if not addresses:
            raise Error(message)
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    if not addresses:
        raise Error(
            f"Ray job {job} has no live worker that serves: give ray.init the runtime_env "
            '{"worker_process_setup_hook": "profctl.ray.setup"}, and start an actor or a task'
        )
    return sorted(addresses)


def _connected_ray() -> Any:
    ray = import_module("ray")
    # Some of Ray's calls would start a cluster otherwise.
    if not ray.is_initialized():
        raise Error('this process is not connected to Ray: call ray.init("auto") first')
    return ray


def _store() -> Any:
    return import_module("ray.experimental.internal_kv")


@contextlib.contextmanager
def _hidden(names: list[str]) -> Iterator[None]:
    values = {name: os.environ.pop(name) for name in names if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(values)


def _listening_host() -> str:
    listen = os.environ.get("PROFCTL_LISTEN", "").strip() or "127.0.0.1"
    parts = re.fullmatch(r"\[(.*)\](?::\d+)?|([^:]*):\d+", listen)
    return listen if parts is None else parts[1] or parts[2] or listen


def _host_to_ask(listening: str, node_ip: str, own_ip: str) -> str:
    try:
        ip = ipaddress.ip_address("127.0.0.1" if listening == "localhost" else listening)
    except ValueError:
        return listening
    # A worker on another node's loopback refuses the connection, and the capture says what to set.
    return node_ip if ip.is_unspecified or (ip.is_loopback and node_ip != own_ip) else listening


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
