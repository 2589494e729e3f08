"""Pickles from version 0.1 name their classes by this module."""

from hingejax._api.paths import Path, fit_path

__all__ = ["Path", "fit_path"]
