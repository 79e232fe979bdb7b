"""Cards of earlier formats, as today's. `format_version` stays, to say what wrote the run."""

from typing import Any


def _headline(scores: dict[str, float]) -> str:
    if "accuracy" in scores:
        return f"accuracy {scores['accuracy']:.2%}"
    return f"RMSE {scores['rmse']:.4g}" + (f", R² {scores['r2']:.3f}" if "r2" in scores else "")


def migrated_card(card: dict[str, Any]) -> dict[str, Any]:
    if card["format_version"] == 1:
        # It had no results in words, and called a pair model binary.
        for scored in (card, *card.get("members", ())):
            scored["headlines"] = {split: _headline(scores) for split, scores in scored.get("metrics", {}).items()}
        if card["input"].get("pair"):
            card["task"] = "pairs"
        # It took every 16-bit picture to span the whole range.
        if card["input"].get("kind") == "image" and not card["input"].get("ink_box"):
            card["input"]["depth"] = (0, 65535)
    return card
