"""The methods of `solvers/`, made fast on a CPU: they run on the kernel, and compile nothing."""
