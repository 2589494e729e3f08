"""The warning of a fit that stops short, in programs that use scikit-learn."""

import sklearn.exceptions

import hingejax


class ConvergenceWarning(hingejax.ConvergenceWarning, sklearn.exceptions.ConvergenceWarning):
    """A filter on either library's class catches it."""
