import random
from pathlib import Path

import pytest

from zoo._utils import texts

ALPHABETS = ["兑冲奸结表提", "Рабузре", "éëçñ", "깐균쏜", "°µ€"]


def read_back(text, encoding):
    Path("file.csv").write_bytes(text.encode(encoding))
    with texts.open_text(Path("file.csv")) as file:
        return file.read()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_few_foreign_words_are_read_as_written_wherever_the_look_ends(monkeypatch, encoding):
    rng = random.Random(0)
    for _ in range(60):
        word = "".join(rng.choices(rng.choice(ALPHABETS), k=4))
        text = "length,tags\n" + "".join(
            f"{rng.random():.2f},{rng.choice([word, 'warm', 'long'])}\n" for _ in range(40)
        )
        monkeypatch.setattr(texts, "_BYTES_LOOKED_AT", rng.choice([2 * rng.randrange(60, 200), 2**20]))
        assert read_back(text, encoding) == text


def test_windows_text_is_not_taken_for_utf_8():
    assert read_back("town,price\nZürich,3 €\nNîmes,4 €\n", "cp1252") == "town,price\nZürich,3 €\nNîmes,4 €\n"
