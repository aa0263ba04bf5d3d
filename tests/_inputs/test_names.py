import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as hs

from stged._inputs.names import match_names
from stged._inputs.options import check_choice, check_integer, check_number


@pytest.mark.parametrize(
    ("name", "known", "position"),
    [
        ("L2.3.IT", ["L5 IT", "L2/3 IT"], 1),
        ("L2_3 IT", ["L2/3 IT"], 0),
        ("X0", ["1", "0"], 1),
        ("X10x12", ["10x12"], 0),
        ("AAAC.1", ["AAAC-2", "AAAC-1"], 1),
        ("MT-CO3", ["MT.CO3"], 0),
        ("γδ.T", ["γδ T"], 0),
        ("Actb", ["ACTB"], 0),
        ("cd4+ t", ["CD4- T", "CD4+ T"], 1),
        ("dl", ["Dl", "dl"], 1),
        ("CD4+ T", ["CD4- T"], -1),
        ("XIST", ["IST"], -1),
        ("CD4..T", ["CD4+ T", "CD4- T"], -1),
    ],
)
def test_which_names_match(name, known, position):
    assert match_names([name], known)[0].tolist() == [position]


@given(hs.lists(hs.text("aB1+-/ ", min_size=1, max_size=4).filter(lambda t: t == t.strip()), min_size=1, unique=True))
def test_a_name_changed_by_r_finds_itself_or_is_reported(known):
    changed = [re.sub(r"\W", ".", name if name[0].isalpha() else f"X{name}") for name in known]
    for own, name in enumerate(changed):
        positions, ambiguous = match_names([name], known)
        assert positions[0] == own or known[own] in ambiguous[name]


def test_options_are_checked():
    assert check_number("share", np.float32(0.5), 0, 1) == 0.5
    assert check_integer("n", np.int64(3), 1) == 3
    assert check_choice("kind", "a", ("a", "b")) == "a"
    for bad in (np.nan, "1", True, 1, -0.1, None):
        with pytest.raises(ValueError, match="share must be a number of at least 0 and below 1"):
            check_number("share", bad, 0, 1, below=True)
    for bad in (2.0, 0, True):
        with pytest.raises(ValueError, match="n must be an integer of at least 1"):
            check_integer("n", bad, 1)
    with pytest.raises(ValueError, match="kind must be one of 'a', 'b'"):
        check_choice("kind", ["a"], ("a", "b"))
