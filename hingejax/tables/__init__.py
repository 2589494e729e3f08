"""Tables of texts, numbers and categories: reading them, their features, and serving a model."""

from hingejax.tables.classifier import TableClassifier

__all__ = ["TableClassifier"]
