"""Examples spread over the devices of a mesh, in one process or many.

Each device holds a problem of its own rows, and a copy of the weights. The solvers run unchanged
inside `shard_map`, since `Matrix.total` and `Matrix.largest` complete their sums over examples.
All devices run one program, so their parts are padded to one shape with rows of zero weight.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
import scipy.sparse
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as Spec

from hingejax._base.arrays import pytree, static
from hingejax._problem.matrices import Dense, Sparse
from hingejax._problem.problem import Problem
from hingejax._problem.solution import Solution


@pytree
class ShardedProblem(Problem):
    """The devices' problems, end to end. Its methods work only inside `on_each_device`."""

    mesh: Mesh = static(kw_only=True)
    local_examples: int = static(kw_only=True)  # this process's, without the padding


def solution_specs(problem: Problem) -> Solution:
    """The dual stays with its examples, and every device has the rest."""
    return Solution(Spec(), Spec(), Spec(problem.features.axis), Spec(), Spec(), Spec(), Spec())


def specs_of(problem: Problem) -> Problem:
    """What belongs to the examples is spread, and every device has the rest."""
    shared, axis = jax.tree.map(lambda _: Spec(), problem), problem.features.axis
    return replace(
        shared,
        **{
            name: jax.tree.map(lambda _: Spec(axis), getattr(problem, name)) for name in _BY_EXAMPLE
        },
    )


def on_each_device(
    function: Callable[..., Any], results: Any, problem: Problem, *args: Any, last: Any = None
) -> Any:
    """`function(problem, *args)`, with each device's part of the problem and of any `Solution`.

    `results` holds the partition specs of its results, and `last` any of its last argument.
    """
    if not isinstance(problem, ShardedProblem):
        return function(problem, *args)
    rest = [
        replace(solution_specs(problem), solver=arg.solver, backend=arg.backend)
        if isinstance(arg, Solution)
        else Spec()
        for arg in args
    ]
    specs = specs_of(problem), *rest[:-1], rest[-1] if last is None else last
    # The weights are the same everywhere, but JAX cannot prove it through the solvers' loops.
    mapped = jax.shard_map(
        function, mesh=problem.mesh, in_specs=specs, out_specs=results, check_vma=False
    )
    return mapped(problem, *args)


def local_dual(problem: Problem, solution: Solution) -> np.ndarray:
    """The dual of the examples that this process gave to `make_problem`, in their order.

    >>> with jax.enable_x64():
    ...     mesh = jax.make_mesh((jax.device_count(),), ("examples",))
    ...     problem = hingejax.make_problem(np.eye(2), [0, 1], mesh=mesh)
    ...     hingejax.local_dual(problem, hingejax.solve(problem, 0.25, tol=1e-6)).round(2)
    array([[0.75, 0.25],
           [0.25, 0.75]])
    """
    if not isinstance(problem, ShardedProblem):
        return np.asarray(solution.dual)
    shards = sorted(solution.dual.addressable_shards, key=lambda shard: shard.index[-2].start)
    padded = np.concatenate([shard.data for shard in shards], axis=-2)
    return padded[..., : problem.local_examples, :]


@dataclass(frozen=True)
class Processes:
    """The processes behind a mesh. All of them must make the same calls, in the same order."""

    mesh: Mesh

    def __post_init__(self) -> None:
        if not isinstance(self.mesh, Mesh):
            raise TypeError(f"mesh must be a jax.sharding.Mesh, not {type(self.mesh).__name__}")
        if len(self.mesh.axis_names) != 1:
            raise ValueError(f"mesh must have one axis, not {len(self.mesh.axis_names)}")
        if not self.mesh.local_devices:
            raise ValueError("mesh has no device of this process")

    def gather(self, values: Any) -> np.ndarray:
        """Every process's numbers, stacked."""
        values = np.asarray(values, float)
        if not self.mesh.is_multi_process:
            return values[None]
        spread = self.join(*[values[None]] * len(self.mesh.local_devices))
        everywhere = jax.jit(_identity, out_shardings=NamedSharding(self.mesh, Spec()))(spread)
        owners = [device.process_index for device in self.mesh.devices]
        return np.asarray(everywhere)[np.unique(owners, return_index=True)[1]]

    def total(self, values: Any) -> np.ndarray:
        return self.gather(values).sum(axis=0)

    def largest(self, sizes: Any) -> np.ndarray:
        return self.gather(sizes).max(axis=0).astype(int)

    def require_same(self, what: str, values: Any) -> None:
        if (self.gather(values) != values).any():
            raise ValueError(f"the processes disagree on {what}")

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """An error in one process becomes an error in all, so that none is left waiting."""
        try:
            yield
        except Exception:
            self.gather(jax.process_index())
            raise
        if (failed := self.largest(-1)) >= 0:
            raise ValueError(f"process {failed} could not build its part; see its error")

    def join(self, *parts: np.ndarray) -> Any:
        """One array over the whole mesh, from a part for each of this process's devices."""
        if np.ndim(parts[0]) == 0:
            return parts[0]
        shape = len(parts[0]) * self.mesh.size, *parts[0].shape[1:]
        sharding = NamedSharding(self.mesh, _by_rows(parts[0], self.mesh))
        placed = list(map(jax.device_put, parts, self.mesh.local_devices))
        return jax.make_array_from_single_device_arrays(shape, sharding, placed)


def shard(problem: Problem, X: Any, processes: Processes) -> ShardedProblem:
    """Splits this process's rows, in order and with the padding last, among its devices."""
    (axis,), devices = processes.mesh.axis_names, len(processes.mesh.local_devices)
    size = int(processes.largest(-(-X.shape[0] // devices)))
    blocks = [slice(device * size, (device + 1) * size) for device in range(devices)]
    padding = 0, size * devices - X.shape[0]
    labels = np.pad(problem.labels, [padding, (0, 0)][: problem.labels.ndim], mode="edge")
    offset = None if problem.offset is None else np.pad(problem.offset, [padding, (0, 0)])
    example_weights = np.pad(problem.example_weights, padding)

    matrices: list[Any]
    if scipy.sparse.issparse(X):
        rows = [_with_rows(X[block], size) for block in blocks]
        room = int(processes.largest(max(1, *(part.nnz for part in rows))))
        matrices = [Sparse.of(part, room) for part in rows]
    else:
        matrices = [Dense(_padded(X[block], (size, X.shape[1]))) for block in blocks]
    parts = [
        (
            replace(matrix, axis=axis),
            labels[block],
            example_weights[block],
            None if offset is None else offset[block],
        )
        for matrix, block in zip(matrices, blocks, strict=True)
    ]
    joined = dict(zip(_BY_EXAMPLE, jax.tree.map(processes.join, *parts), strict=True))
    return ShardedProblem(**vars(problem) | joined, mesh=processes.mesh, local_examples=X.shape[0])


_BY_EXAMPLE = "features", "labels", "example_weights", "offset"


def _padded(array: Any, shape: tuple[int, ...], filler: int = 0) -> Any:
    if array.shape == shape:
        return array
    widths = [(0, new - old) for new, old in zip(shape, array.shape, strict=True)]
    return np.pad(array, widths, constant_values=filler)


def _with_rows(matrix: scipy.sparse.csr_array, rows: int) -> scipy.sparse.csr_array:
    ends = _padded(matrix.indptr, (rows + 1,), matrix.nnz)
    return scipy.sparse.csr_array((matrix.data, matrix.indices, ends), (rows, matrix.shape[1]))


def _by_rows(leaf: Any, mesh: Mesh) -> Spec:
    return Spec(*mesh.axis_names) if np.ndim(leaf) else Spec()


def _identity(array: jax.Array) -> jax.Array:
    return array
