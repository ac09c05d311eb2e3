import pytest

from dsi_pyro.downstream import Document
from dsi_pyro.downstream.knowledge.quoting import quoted
from dsi_pyro.text.languages import load_language

PETS = Document("1", "Are pets allowed at the Mill hotel?", "Pets must stay outside.", "hotel", "The Mill")


@pytest.mark.parametrize(
    ("generated", "kept"),
    [
        ("Yes, pets are allowed. Shall I book it?", " Shall I book it?"),
        ("Yes. Dogs are welcome too. Shall I book the Mill hotel?", " Shall I book the Mill hotel?"),
        ("Dogs are welcome.", ""),
        ("Dogs are welcome, shall I book it?", ""),
        ("Dogs are welcome shall I book it?", ""),
        ("Yes. How many pets will you bring?", ""),
        ("", ""),
    ],
)
def test_only_a_question_that_says_nothing_of_the_answer_follows_it(generated, kept):
    assert quoted(PETS, generated, load_language("en")) == PETS.answer + kept


@pytest.mark.parametrize("answer", ["No.", "Yes, on Sundays.", "No there isn't."])
def test_a_bare_yes_or_no_comes_with_the_question_that_it_answers(answer):
    # The user may have asked "Is parking free?".
    fee = Document("2", "Is there a parking fee?", answer)
    assert quoted(fee, "Yes.", load_language("en")) == f"“Is there a parking fee?” {answer}"
