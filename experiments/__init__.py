"""Binaries that rerun published experiments and benchmarks, with public names only."""
