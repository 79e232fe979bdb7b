from pathlib import Path

import numpy as np
import pytest
from conftest import dataset

import zoo


@pytest.mark.parametrize("combine", ["logits", "probabilities"])
def test_an_ensemble_is_its_members_combined(digits, combine):
    overrides = {"model.recipe": "digits", "model.members": 2, "model.combine": combine, "fit.epochs": 1}
    run = zoo.train("mnist_ensemble", overrides=overrides | {"model.member.filters": [4]}, workers=1)
    members, x = [zoo.Run(run.path / "members" / name) for name in "12"], digits[0][:20, ..., None]
    first, second = (np.asarray(member.model(x), float) for member in members)
    expected = (
        (first + second) / 2 if combine == "probabilities" else first * second / (first * second).sum(1, keepdims=True)
    )
    assert not run.card.missing and not np.allclose(first, second, atol=0.01)
    np.testing.assert_allclose(zoo.Predictor(run.path).predict(x), expected, atol=1e-5)
    assert members[0].card.data.splits == members[1].card.data.splits == run.card.data.splits
    assert [member.name for member in run.card.members] == [
        f"{n}: mnist_ensemble_member{n}, seed {n - 1}" for n in (1, 2)
    ]
    assert members[1].card.headlines["test"] in (run.path / "report.html").read_text().partition("Members beside")[2]


def test_an_ensemble_of_runs_is_not_scored_on_what_a_member_trained_on(digits_run, photo_run):
    other = zoo.train("digits", seed=5, overrides={"model.builder": "mlp", "fit.epochs": 1})
    Path("both.toml").write_text(f'[model]\nbuilder = "ensemble"\nruns = ["{digits_run.path}", "{other.path}"]')
    run = zoo.train("both.toml")
    first, second = dataset("digits"), dataset("digits", seed=5)
    assert run.card.data.examples["test"] == len(set(first.test.rows) - set(second.train.rows))
    with pytest.raises(zoo.ZooError, match="classes differ"):
        zoo.train("both.toml", overrides={"model.runs": [digits_run.path, photo_run[0].path]})


def test_an_ensemble_of_pair_models_on_a_transferred_tower_works(digits_run, digits):
    member = {"builder": "two_tower", "tower": {"builder": "transfer", "source": str(digits_run.path)}}
    overrides = {"model": {"builder": "ensemble", "members": 2, "member": member}, "fit.epochs": 1}
    run = zoo.train("digits", overrides=overrides | {"fit.loss": "cosine_classifier"}, workers=1)
    assert run.metrics["test"]["accuracy"] > 0.9 and not run.card.missing
    assert zoo.Predictor(run.path).classify(digits[0][[0, 0]], digits[0][[10, 1]]) == ["same", "different"]
