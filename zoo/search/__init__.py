"""Many runs: ensemble members, trials, folds and seeds, and the executors that they go through."""
