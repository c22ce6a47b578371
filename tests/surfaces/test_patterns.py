import pytest

from tests.surfaces.samples import at, part, waiting
from toolpane.errors import Refused
from toolpane.surfaces import check_answer, flaws, patterns


def field(pattern, name="a"):
    return part(name, "TextField", pattern=pattern, value=at(f"/{name}"))


def test_a_pattern_that_would_backtrack_for_ever_gives_its_answer():
    with pytest.raises(Refused, match="must match"):
        check_answer(waiting(field("^(a+)+$")), "go", {"a": "a" * 4_000 + "!"})


@pytest.mark.parametrize("pattern", ["(", "(?=a)b", r"(a)\1", "((a{1000}){1000}){1000}", "a" * 1_001], ids=range(5))
def test_an_unusable_pattern_is_a_flaw_and_blocks_nobody(pattern):
    surface = waiting(field(pattern))
    assert any("`pattern` is not checked" in each.message for each in flaws(surface))
    assert check_answer(surface, "go", {"a": "x"}).data_model == {"a": "x"}


def test_the_text_and_the_time_of_one_answer_are_limited(monkeypatch):
    surface = waiting(field("x"), field("x", "b"))
    with pytest.raises(Refused, match="at most 5,000"):
        check_answer(surface, "go", {"a": "x" * 5_001})
    monkeypatch.setattr(patterns, "MAX_SECONDS", 0)
    with pytest.raises(Refused, match="take too long"):
        check_answer(surface, "go", {"a": "x", "b": "x"})


def test_counted_classes_of_an_ordinary_size_are_checked():
    with pytest.raises(Refused, match="must match"):
        check_answer(waiting(field("^[^@]{1,64}@.{1,64}$")), "go", {"a": "nobody"})
