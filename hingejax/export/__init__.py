"""Models in other programs' formats."""

from hingejax.export.pipelines import register_skl2onnx

__all__ = ["register_skl2onnx"]
