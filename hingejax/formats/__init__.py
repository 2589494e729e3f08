"""Readers for tagged corpora and svmlight files, one module for each format."""

from hingejax.formats.demo import demo_corpus
from hingejax.formats.files import Corpus, read_corpus, read_splits, read_svmlight
from hingejax.formats.sentence import Sentence
from hingejax.formats.source import FormatError
from hingejax.formats.svmlight import Rows

__all__ = [
    "Corpus",
    "FormatError",
    "Rows",
    "Sentence",
    "demo_corpus",
    "read_corpus",
    "read_splits",
    "read_svmlight",
]
