"""hingejax beside its peers: `python -m experiments.benchmark --data=DIR`."""
