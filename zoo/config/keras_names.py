"""The optimizers, losses and metrics that a recipe can name without registering them."""

from typing import Literal

OptimizerName = Literal[
    "sgd", "momentum", "nesterov", "adadelta", "adafactor", "adagrad", "adam", "adamax", "adamw", "ftrl",
    "lamb", "lion", "muon", "nadam", "rmsprop", "schedule_free_adamw",
]  # fmt: skip
LossName = Literal[
    "auto", "binary_crossentropy", "binary_focal_crossentropy", "categorical_crossentropy",
    "categorical_focal_crossentropy", "categorical_hinge", "cosine_classifier", "huber", "kl_divergence",
    "log_cosh", "poisson", "mae", "mean_absolute_error", "mean_squared_error", "mse", "sparse_categorical_crossentropy",
]  # fmt: skip
MetricName = Literal[
    "accuracy", "balanced_accuracy", "top_3_accuracy", "top_5_accuracy", "precision", "recall", "f1",
    "roc_auc", "pr_auc", "log_loss", "calibration_error", "rmse", "mse", "mae", "r2",
    "mean_average_precision", "micro_f1", "macro_f1", "exact_match",
]  # fmt: skip
