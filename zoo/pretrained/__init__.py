"""The shipped models: one published run a folder."""
