"""scikit-learn on the benchmark's made table, read by DuckDB. Prints the test accuracy."""

import sys

import duckdb
import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

columns = duckdb.read_csv(sys.argv[1]).fetchnumpy()
y, area = columns.pop("y"), columns.pop("area")
x = np.column_stack([*columns.values(), area == "north", area == "south", area == "east"])
x_train, x_test, y_train, y_test = train_test_split(x, y, test_size=0.2, random_state=0)
model = LogisticRegression() if sys.argv[2] == "linear" else HistGradientBoostingClassifier(random_state=0)
print(model.fit(x_train, y_train).score(x_test, y_test))
