"""Default CatBoost or LightGBM on each table of a suite, with the categories declared. Prints losses and seconds."""

import json
import sys
import time
from pathlib import Path

import pandas as pd
from sklearn import metrics

suite, library = Path(sys.argv[1]), sys.argv[2]
if library == "catboost":
    from catboost import CatBoostClassifier as Classifier
    from catboost import CatBoostRegressor as Regressor
else:
    from lightgbm import LGBMClassifier as Classifier
    from lightgbm import LGBMRegressor as Regressor

found = {}
for folder in sorted(path for path in suite.iterdir() if path.is_dir()):
    began = time.perf_counter()
    train, test = (pd.read_csv(folder / name) for name in ("train.csv", "test.csv"))
    table = pd.concat([train, test], ignore_index=True)
    y = table.pop(table.columns[-1])
    table.columns = [f"column{place}" for place in range(table.shape[1])]
    words = list(table.select_dtypes(exclude="number"))
    table[words] = table[words].fillna("").astype(str).astype("category")
    has_classes = not pd.api.types.is_numeric_dtype(y) or y.nunique() <= 10
    options = {"cat_features": words, "verbose": 0, "allow_writing_files": False}
    model = (Classifier if has_classes else Regressor)(**options if library == "catboost" else {"verbose": -1})
    model.fit(table[: len(train)], y[: len(train)])
    seconds, x, y = time.perf_counter() - began, table[len(train) :], y[len(train) :]
    if has_classes:
        loss = metrics.log_loss(y, model.predict_proba(x), labels=model.classes_)
    else:
        loss = metrics.root_mean_squared_error(y, model.predict(x))
    found[folder.name] = {"loss": loss, "seconds": seconds}
print(json.dumps(found))
