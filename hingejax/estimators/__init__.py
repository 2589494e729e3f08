"""scikit-learn estimators. They need the `sklearn` extra.

The penalty's strength is called `alpha` here, as in `RidgeClassifier`. It equals hingejax's C;
scikit-learn's own `C` means the opposite.
"""

try:
    from hingejax.estimators._base import AtAlpha, parameters
    from hingejax.estimators._classifier import Classifier
    from hingejax.estimators._cross_validated import CrossValidated
    from hingejax.estimators._regressor import Regressor
except ImportError as error:
    raise ImportError("hingejax.estimators needs hingejax's [sklearn] extra") from error

# Pickles name the module that defines a class, so these stay here.
__all__ = [
    "SparseLinearClassifier",
    "SparseLinearClassifierCV",
    "SparseLinearRegressor",
    "SparseLinearRegressorCV",
]


@parameters
class SparseLinearClassifier(Classifier, AtAlpha):
    """A multiclass linear classifier, trained to a certified optimum.

    It minimizes the sum of the examples' losses plus `alpha` times the penalty.

    Args:
        alpha: the penalty's strength, which is hingejax's C. Larger gives a smaller model.
        loss: "hinge" (Crammer-Singer), "squared_hinge" (`LinearSVC`'s), "log" (which gives
            probabilities), or a `hingejax.Loss` or its function.
        multi_class: "ovr" fits each class against the rest. "auto" does so only for
            "squared_hinge", and for a matrix of 0s and 1s as `y`, which is multilabel.
        penalty: "l1", "l2", "elastic_net" (or "elasticnet") or "group"; or a `hingejax.Penalty`.
        l1_ratio: the elastic net is `l1_ratio * sum |w| + (1 - l1_ratio) * sum w^2`, with no half.
        fit_intercept: whether to learn an unpenalized intercept.
        positive: whether to keep every weight from being negative.
        class_weight: None, "balanced", or a dictionary from labels to weights.
        tol: the relative duality gap at which to stop.
        solver, backend: as for `hingejax.fit`.
        sparsest: among the points that are as good, look for one with fewer nonzero weights.
        max_iter: the most iterations to spend on one fit.
        random_state: seeds the order in which examples are visited.
        n_jobs: the number of threads, which changes no result. By default, all the cores.

    Attributes:
        coef_: (classes, features), or (1, features) for two classes.
        intercept_: one number for each row of `coef_`.
        classes_: the labels, in order.
        gap_: the relative duality gap, which bounds how far `objective_` is from the optimum.
        objective_: the value reached.
        n_iter_: the iterations spent.
    """


@parameters
class SparseLinearClassifierCV(Classifier, CrossValidated):
    """A `SparseLinearClassifier` that chooses `alpha` by cross-validation.

    It has that class's other parameters and attributes, and these.

    Args:
        alphas: the strengths to try. By default, 12 that start where the L1 model is empty.
        cv: a number of stratified folds, which may exceed the size of the rarest class; or a
            scikit-learn splitter; or (training rows, held-out rows) pairs.
        scoring: a scikit-learn scorer or its name. By default, accuracy.
        max_nonzero: choose only among models with at most this many nonzeros in `coef_`.
        rule: "one_se" takes the largest `alpha` whose score is within a standard error of the best.
        refit_unpenalized: fit the chosen features again without the penalty.

    Attributes:
        alpha_: the chosen strength.
        alphas_: the strengths tried.
        scores_: the cross-validated score of each.
        standard_errors_: of those scores, over the folds.
        accuracies_: the cross-validated accuracy of each.
        nonzeros_: the number of nonzeros in the `coef_` of each, trained on all the data.
    """


@parameters
class SparseLinearRegressor(Regressor, AtAlpha):
    """Linear regression with one of five losses, trained to a certified optimum.

    It minimizes the sum of the examples' losses plus `alpha` times the penalty. `Lasso` takes their
    mean, so its `alpha` is ours divided by the number of examples.

    It has the parameters and attributes of `SparseLinearClassifier`, apart from those of classes.

    Args:
        loss: "gaussian", which is half the squared error; or "poisson", which is half the deviance
            of counts, and predicts the exponential of the score. "quantile", "huber",
            "epsilon_insensitive" and a `hingejax.Loss` or its function predict the score.
        quantile: for "quantile", the one to predict.
        delta: for "huber", the error from which the loss is a straight line.
        epsilon: for "epsilon_insensitive", the error that costs nothing.

    Attributes:
        coef_: one weight for each feature.
        intercept_: a number.
    """


@parameters
class SparseLinearRegressorCV(Regressor, CrossValidated):
    """A `SparseLinearRegressor` that chooses `alpha` as `SparseLinearClassifierCV` does.

    A number of folds divides the examples at random. `scoring` is by default the negated mean
    squared error, Poisson deviance, pinball loss or absolute error, as suits the loss. There is no
    `accuracies_`.
    """
