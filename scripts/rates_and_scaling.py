"""Show on 25 exam scores that too high a rate overshoots, too low a rate stalls, and unscaled columns diverge."""

from benchmarks.training import fitted
from pages import markdown_table, replace_section

from zoo._utils.cache import data_folder
from zoo.errors import Diverged

PLAIN_DESCENT = {"fit.optimizer": "sgd", "fit.schedule": "constant", "fit.epochs": 100}
CASES = {
    "A good rate": {"fit.learning_rate": 0.1},
    "Too low: it stalls": {"fit.learning_rate": 0.0001},
    "Too high: it overshoots": {"fit.learning_rate": 0.4},
    "The good rate on unscaled columns": {"fit.learning_rate": 0.1, "data.standardize": "false"},
}

rows = []
for title, settings in CASES.items():
    try:
        trainer = fitted("linear_regression", PLAIN_DESCENT | settings, data_folder() / "tables/data-01-test-score.csv")
        outcome = " → ".join(f"{trainer.record.history[epoch]['rmse']:.3g}" for epoch in (0, 9, 99))
    except Diverged as error:
        outcome = str(error).partition(". ")[0]
    rows.append([title, " ".join(f"`--set {key}={value}`" for key, value in settings.items()), outcome])
print(table := markdown_table(["", "setting", "training RMSE in epochs 1, 10 and 100"], rows))
replace_section("docs/reproduction.md", "Rates and scaling", table)
