"""Part-of-speech tagging by independent classifiers: the features, and a trained tagger."""

from hingejax.tagging.features import Featurizer
from hingejax.tagging.tagger import Tagger

__all__ = ["Featurizer", "Tagger"]
