import pytest

from dsi_pyro.evaluation import matches


@pytest.mark.parametrize(
    ("value", "gold"),
    [
        ("The Gardenia", "gardenia"),
        ("center", "centre"),
        ("guest house", "guesthouse"),
        ("museums", "museum"),
        ("two", "2"),
        ("9:05", "09:05"),
        ("True", "yes"),
        ("cross kings", "kings cross"),
        ("?", "?"),
    ],
)
def test_spellings_of_one_value_match(value, gold):
    assert matches(value, ["something else", gold])
    assert matches(gold, value)


@pytest.mark.parametrize(
    ("value", "gold"),
    [
        ("12:30", "12:45"),
        ("10:11", "11:10"),
        ("east", "west"),
        ("north", "forth"),
        ("bar", "bars"),
        ("london", "london kings cross"),
        ("2 people", "2"),
        ("?", "!"),
    ],
)
def test_different_values_do_not_match(value, gold):
    assert not matches(value, [gold])
    assert not matches(gold, [value])
