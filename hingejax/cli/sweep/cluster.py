"""A sweep's processes, joined to process 0 by TCP. JAX's collectives would open more ports."""

import json
import os
import queue
import re
import select
import socket
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace
from typing import Any, NamedTuple

from absl.flags import Error as UsageError
from rich.console import Console

from hingejax.cli.flagset import FlagSet, given, require, whole
from hingejax.cli.notes import note

_PLACE = "coordinator", "num_processes", "process_id"
_JOIN_SECONDS, _GREETING_SECONDS, _RETRY_SECONDS = 300, 5, 0.2
_GRACE_SECONDS = 2  # For a process to give a better reason for stopping, if it has one.
# The system gives up on a silent peer in 10 s. A fit could hold up heartbeats sent from Python.
_PROBES = {"KEEPIDLE": 4, "KEEPALIVE": 4, "KEEPINTVL": 2, "KEEPCNT": 3, "USER_TIMEOUT": 10_000}
_FIRST_PORT, _PORTS = 61440, 4096  # As JAX picks a job's port, which firewalls may expect.
_MPI_LAUNCHER = r"(?P<job>\d+)\..*?(?:tcp://(?P<v4>[^,:]+)|tcp6://\[(?P<v6>[^,\]]+))"
_HELLO, _LENGTH = struct.Struct("!8sQQ"), struct.Struct("!Q")
_NAME, _WELCOME, _GOODBYE = b"hingejax", b"+", b""
_ENDING = threading.Lock()  # Several links may be lost at once, and one says so.
_LOST = (
    "another process of the cluster died or cannot be reached. "
    "Finished fits are kept: start every process again to go on."
)


class Link:
    """Carries messages in order, and ends this process if the other goes without a goodbye."""

    def __init__(self, peer: socket.socket, stack: ExitStack) -> None:
        peer.settimeout(None)
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _PROBES.items():
            if option := getattr(socket, f"TCP_{name}", None):
                peer.setsockopt(socket.IPPROTO_TCP, option, value)
        self._peer, self._closed = stack.enter_context(peer), threading.Event()
        self._inbox = queue.SimpleQueue[bytes | None]()
        stack.callback(self._close)
        threading.Thread(target=self._read, daemon=True).start()

    def send(self, message: bytes) -> None:
        with suppress(OSError):  # The reader reports a lost peer.
            self._peer.sendall(_LENGTH.pack(len(message)) + message)

    def receive(self) -> bytes:
        if (message := self._inbox.get()) is None:
            raise ConnectionError(_LOST)
        return message

    def _close(self) -> None:
        self._closed.set()
        with suppress(OSError):
            self._peer.shutdown(socket.SHUT_RDWR)

    def _read(self) -> None:
        with suppress(Exception), self._peer.makefile("rb") as stream:
            while header := stream.read(_LENGTH.size):
                (length,) = _LENGTH.unpack(header)
                if len(message := stream.read(length)) < length:
                    break
                self._inbox.put(message)
                if message == _GOODBYE:
                    return
        self._inbox.put(None)
        if not self._closed.wait(_GRACE_SECONDS) and _ENDING.acquire(blocking=False):
            with suppress(OSError):
                note(f"hingejax: {_LOST}")
                Console(stderr=True).show_cursor()  # The live line of progress hid it.
            os._exit(1)  # Nothing gentler stops a fit from another thread.


class Cluster(NamedTuple):
    """This process's place among those of the sweep, and its links by the other end's id."""

    process_id: int
    size: int
    links: dict[int, Link]

    def gather(self, value: Any) -> list[Any]:
        """Every process's JSON value, once all have given theirs."""
        if self.process_id:
            self.links[0].send(json.dumps(value).encode())
            return json.loads(self.links[0].receive())
        values = [value, *(json.loads(self.links[i].receive()) for i in range(1, self.size))]
        for link in self.links.values():
            link.send(json.dumps(values).encode())
        return values


def define_flags(flags: FlagSet) -> None:
    flags.add("coordinator=HOST:PORT", "Share the work: process 0 listens here.", _address)
    flags.add("num_processes=N", "How many processes share the work.", whole(1))
    flags.add("process_id=I", "Which of them this is, from 0.", whole(0))
    flags.add("distributed", "Take those three from Slurm or Open MPI.")


@contextmanager
def joined(options: SimpleNamespace) -> Iterator[Cluster]:
    """The cluster that the flags describe, or this process alone."""
    if not given(options, "distributed", *_PLACE):
        yield Cluster(0, 1, {})
        return
    if not options.distributed:
        require(options, *_PLACE)
    address, size, process_id, device = _place(options)
    if process_id >= size:
        raise UsageError(f"--process_id must be less than --num_processes, which is {size}")
    if devices := os.getenv("JAX_LOCAL_DEVICE_IDS") if device is None else str(device):
        import jax

        for platform in "cuda", "rocm":  # Or a machine's processes would all take its first GPU.
            jax.config.update(f"jax_{platform}_visible_devices", devices)
    note(f"Process {process_id} of {size} is joining the cluster at {address[0]}:{address[1]}.")
    cluster = Cluster(process_id, size, {})
    with ExitStack() as stack:
        (_dial if process_id else _admit)(address, cluster, stack)
        yield cluster
        for link in cluster.links.values():
            link.send(_GOODBYE)
            link.receive()


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not host or not port.isdecimal() or not 0 < int(port) < 2**16:
        raise ValueError("expected HOST:PORT")
    return host.strip("[]"), int(port)


def _place(options: SimpleNamespace) -> tuple[Any, ...]:
    """Fills in what the flags leave out. JAX's own detection would listen on every interface."""
    env, host, job = dict(os.environ if options.distributed else {}), None, 0
    if "OMPI_COMM_WORLD_SIZE" in env:  # First, since `mpirun` may run inside a Slurm job.
        names = [f"OMPI_COMM_WORLD_{name}" for name in ("SIZE", "RANK", "LOCAL_RANK")]
        if uri := re.match(_MPI_LAUNCHER, env.get("OMPI_MCA_orte_hnp_uri", "")):
            host, job = uri["v4"] or uri["v6"], int(uri["job"]) // _PORTS
    else:
        names = ["SLURM_NTASKS", "SLURM_PROCID", "SLURM_LOCALID"]
        if nodes := re.match(r"([^,[]+)\[?(\d*)", env.get("SLURM_STEP_NODELIST", "")):
            host, job = nodes[1] + nodes[2], int(env["SLURM_JOB_ID"])
    address = host and (host, int(env.get("JAX_COORDINATOR_PORT") or _FIRST_PORT + job % _PORTS))
    *numbers, device = (int(env[name]) if name in env else None for name in names)
    place = dict(zip(_PLACE, [address, *numbers], strict=True)) | given(options, *_PLACE)
    if missing := [f"--{name}" for name, value in place.items() if value is None]:
        raise ValueError(f"--distributed detects no cluster here; pass {', '.join(missing)}")
    return (*place.values(), device)


def _listen(address: tuple[str, int], stack: ExitStack) -> list[socket.socket]:
    """Listens on all that the name stands for. Behind NAT, it is not the one the others dial."""
    try:
        address = _address(text) if (text := os.getenv("JAX_COORDINATOR_BIND_ADDRESS")) else address
    except ValueError as error:
        raise ValueError(f"JAX_COORDINATOR_BIND_ADDRESS: {error}") from None
    try:
        places = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)
    except OSError as error:
        raise ValueError(f"the coordinator cannot listen on {address[0]}: {error}") from None
    servers, failure = [], None
    for family, *_, place in places:
        try:
            server = socket.create_server(place, family=family, dualstack_ipv6=place[0] == "::")
            servers.append(stack.enter_context(server))
        except OSError as error:  # as for `::1` on a machine without IPv6
            failure = error
    if not servers:
        raise ValueError(f"the coordinator cannot listen on {address[0]}: {failure}")
    return servers


def _admit(address: tuple[str, int], cluster: Cluster, stack: ExitStack) -> None:
    _, size, links = cluster
    servers, deadline = _listen(address, stack), time.monotonic() + _JOIN_SECONDS
    while len(links) < size - 1:
        if not (ready := select.select(servers, [], [], max(deadline - time.monotonic(), 0))[0]):
            raise TimeoutError(f"only {len(links) + 1} of {size} processes joined in time")
        with suppress(OSError, struct.error), ready[0].accept()[0] as peer:  # It may be a stray.
            peer.settimeout(_GREETING_SECONDS)
            name, their_size, process = _HELLO.unpack(peer.recv(_HELLO.size))
            if name == _NAME:
                peer.sendall(_WELCOME)
                if their_size != size or process in links or not 0 < process < size:
                    raise ValueError(f"process {process} came twice, or --num_processes differs")
                links[process] = Link(peer.dup(), stack)
    for server in servers:
        server.close()


def _dial(address: tuple[str, int], cluster: Cluster, stack: ExitStack) -> None:
    deadline = time.monotonic() + _JOIN_SECONDS
    while (left := deadline - time.monotonic()) > 0:
        with suppress(OSError), socket.create_connection(address, _GREETING_SECONDS) as peer:
            peer.settimeout(left)
            peer.sendall(_HELLO.pack(_NAME, cluster.size, cluster.process_id))
            if peer.recv(len(_WELCOME)) == _WELCOME:  # A tunnel answers before process 0 is up.
                cluster.links[0] = Link(peer.dup(), stack)
                return
        time.sleep(_RETRY_SECONDS)
    raise TimeoutError("process 0 did not answer in time; check --coordinator")
