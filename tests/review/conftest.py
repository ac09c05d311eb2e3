import pytest

from dsi_pyro.states.schema import Schema, Slot


def slot(id_, role, count, values, example="Fine", suggestion=""):
    return Slot(
        id_, int(id_[1]), [(int(id_[1]), int(id_[3:]))], [], role, 1.0, count, values, example, suggestion
    )


@pytest.fixture
def schema():
    """Slots whose text would trouble a spreadsheet."""
    slots = [
        slot("d0s1", "slot", 1200, {"monday": 700, "friday": 500}, 'On "Friday",\nplease; =2+2', "ferry day"),
        slot("d0s2", "slot", 90, {"=1+1": 5, "café": 3}, "@SUM(A1);=3+3", "ferry place"),
        slot("d1s1", "slot", 40, {"sunday": 40}, "-2+3 \x1b[31m", "vet day"),
        slot("d1s3", "request", 30, {"price": 30}, "#N/A"),
        slot("d1s4", "junk", 20, {"parking": 20}, "007"),
    ]
    return Schema(slots, ["ferry", "vet"], [{}, {}])
