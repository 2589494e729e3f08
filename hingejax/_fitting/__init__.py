"""The ways in: checked input, `fit`, `fit_path` and `solve`, gradients and meshes."""
