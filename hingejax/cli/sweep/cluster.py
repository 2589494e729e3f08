"""Joining the processes of a sweep by `jax.distributed`, and passing results between them.

Results travel through the coordinator's key-value store. Unlike a collective, it lets a process
wait for hours, and opens no port but the coordinator's. JAX keeps that store and its detection
of clusters under `jax._src`, which no other module touches.
"""

import atexit
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from absl.flags import Error as UsageError

from hingejax.cli.flagset import FlagSet, require, whole
from hingejax.cli.notes import note

_JOIN_SECONDS = 300
_SILENCE_SECONDS = 10  # A process that sends no heartbeat for this long is dead.
_POLL_SECONDS = 0.1


class Cluster(NamedTuple):
    """This process's place among those of the sweep. Alone, it has no store."""

    process_id: int = 0
    size: int = 1
    store: Any = None

    def send(self, key: str, data: bytes) -> None:
        self.store.key_value_set_bytes(f"hingejax/{key}", data)

    def receive(self, key: str) -> bytes:
        while True:  # A blocking call would be deaf to Ctrl-C.
            try:
                return self.store.key_value_try_get_bytes(f"hingejax/{key}")
            except RuntimeError as error:
                if not str(error).startswith("NOT_FOUND"):
                    raise
            time.sleep(_POLL_SECONDS)

    def gather(self, key: str, value: Any) -> list[Any]:
        """Every process's JSON value, once all have given theirs."""
        if self.size == 1:
            return [value]
        self.send(f"{key}/{self.process_id}", json.dumps(value).encode())
        return [json.loads(self.receive(f"{key}/{process}")) for process in range(self.size)]


def define_flags(flags: FlagSet) -> None:
    flags.add("coordinator=HOST:PORT", "Share the work: process 0 listens here.", _address)
    flags.add("num_processes=N", "How many processes share the work.", whole(1))
    flags.add("process_id=I", "Which of them this is, from 0.", whole(0))
    flags.add("distributed", "Let JAX find those three, as under Slurm.")


@contextmanager
def joined(options: SimpleNamespace) -> Iterator[Cluster]:
    """The cluster that the flags describe, or this process alone."""
    place = options.coordinator, options.num_processes, options.process_id
    if not options.distributed and place == (None, None, None):
        yield Cluster()
        return
    if not options.distributed:
        require(options, "coordinator", "num_processes", "process_id")
    address, size, process_id, devices = _detect(*place) if options.distributed else (*place, None)
    if process_id >= size:
        raise UsageError(f"--process_id must be less than --num_processes, which is {size}")
    listening = _bind_address(address)
    if process_id == 0:
        _check_free(listening)
    note(f"Process {process_id} of {size} is joining the cluster at {address}.")
    with _plain_failures():
        store = _connect(address, listening, size, process_id, devices)
        try:
            yield Cluster(process_id, size, store)
        except BaseException:
            # JAX's own exit handler would wait for the others, which are waiting for us.
            atexit.register(os._exit, 1)
            raise
        _disconnect()


def _address(text: str) -> str:
    host, _, port = text.rpartition(":")
    if not host or not port.isdecimal() or not 0 < int(port) < 2**16:
        raise ValueError("expected HOST:PORT")
    return text


def _bind_address(advertised: str) -> str:
    """Where the coordinator listens. Behind NAT, that is not where the others find it."""
    try:
        return _address(os.environ.get("JAX_COORDINATOR_BIND_ADDRESS") or advertised)
    except ValueError as error:
        raise ValueError(f"JAX_COORDINATOR_BIND_ADDRESS: {error}") from None


def _check_free(address: str) -> None:
    """JAX crashes on an address that it cannot listen on."""
    host, _, port = address.rpartition(":")
    try:
        family, *_, place = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)[0]
        socket.create_server(place, family=family).close()
    except OSError as error:
        raise ValueError(f"the coordinator cannot listen on {address}: {error.strerror}") from None


def _detect(address: str | None, size: int | None, process_id: int | None) -> tuple[Any, ...]:
    """Asks JAX first, since it would otherwise listen on every interface of the machine."""
    from jax._src.clusters import ClusterEnv

    found = ClusterEnv.auto_detect_unset_distributed_params(
        address, size, process_id, None, None, _JOIN_SECONDS
    )
    if None in found[:3]:
        raise ValueError(
            "JAX detects no cluster here; pass --coordinator, --num_processes and --process_id"
        )
    return found


def _connect(
    address: str, listening: str, size: int, process_id: int, devices: list[int] | None
) -> Any:
    import jax
    from jax._src.distributed import global_state

    jax.config.update("jax_cpu_collectives_implementation", None)  # Gloo opens a port of its own.
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    handler = signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's cannot end the wait.
    try:
        jax.distributed.initialize(
            address,
            size,
            process_id,
            devices,
            cluster_detection_method="deactivate",
            coordinator_bind_address=listening,
            initialization_timeout=_JOIN_SECONDS,
            heartbeat_timeout_seconds=_SILENCE_SECONDS,
        )
        jax.devices()  # Every process must take part in this, even one that has nothing to fit.
    finally:
        signal.signal(signal.SIGINT, handler)
    return global_state.client


def _disconnect() -> None:
    import jax

    jax.distributed.shutdown()


@contextmanager
def _plain_failures() -> Iterator[None]:
    """Sends standard error through `relay`, which outlives this process if JAX aborts it."""
    # By its path, since importing it would load the whole command a second time.
    command = [sys.executable, "-P", str(Path(__file__).with_name("relay.py"))]
    original = os.dup(2)
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as relay:
        assert relay.stdin is not None
        os.dup2(relay.stdin.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original, 2)
            os.close(original)
