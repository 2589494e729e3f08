"""The problem, its solution and its matrices. Nothing here knows of a solver."""
