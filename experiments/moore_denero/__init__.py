"""Moore and DeNero (2011): L1 and L2 regularization for multiclass hinge loss models."""
