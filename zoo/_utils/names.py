"""The names of the files in a run folder, and the suffixes of tables."""

CARD = "card.json"
RECIPE = "recipe.toml"
HISTORY = "history.csv"
MASTER = "model.keras"
ONNX = "model.onnx"
REPORT = "report.html"
WORK = ".unfinished"
"""Checkpoints and the other things that a run needs until it is whole. The card appears only then."""
EVIDENCE = "evidence.npz"
STUDY = "study.log"


LEFT_OUT = "left_out.csv"
TRAINED_ON = "trained_on.npz"
TRUST = "trust.npz"
FINGERPRINT, CHOICES = "fingerprint", "choices"
CHECKPOINTS = f"checkpoint-{'[0-9]' * 8}.npz"


WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".data", ".gz", ".parquet", ".pq", *WORKBOOKS)
