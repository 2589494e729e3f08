"""Ng (2004): feature selection, L1 against L2 regularization, and rotational invariance."""
