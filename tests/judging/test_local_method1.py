import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.judging.local.method1 import PASSAGE_WORDS, Context
from monitor.judging.local.sentences import sentences, without_courtesies, words


def statements(output):
    return without_courtesies(sentences(output))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It costs $3.50. It ships today!", ["It costs $3.50.", "It ships today!"]),
        ("Ask Dr. Lee, e.g. by post to the U.S. office.", None),
        ('It says "sold out." Try later.', ['It says "sold out."', "Try later."]),
        ("Steps:\n1. Open it\n- Close it\n\n---", ["Steps:", "Open it", "Close it"]),
    ],
)
def test_sentences_end_where_a_reader_would_end_them(text, expected):
    assert sentences(text) == (expected or [text])


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("Hi there! Returns are free. Hope that helps!", ["Returns are free."]),
        ("Yes, it is. Returns cost nothing.", ["Yes, it is. Returns cost nothing."]),
        ("Returns cost nothing. Ever.", ["Returns cost nothing. Ever."]),
        ("No.", ["No."]),
        ("Feel free to ask.", []),
        ("It is free.", ["It is free."]),
        ("Sorry, the shop closed.", ["the shop closed."]),
        ("Unfortunately we ship by sea only.", ["we ship by sea only."]),
        ("No tents ship today.", ["No tents ship today."]),
        ("Sorry, I don't have that information.", []),
        ("Tents ship today. " * 50, ["Tents ship today."]),
    ],
)
def test_statements_leave_out_manners_and_nothing_else(output, expected):
    assert statements(output) == expected


def test_overlap_is_the_share_of_words_that_the_context_has():
    assert Context(["Tents ship on Monday."]).claim("TENTS ship by air").overlap == 0.5


def test_the_passage_is_short_holds_the_evidence_and_keeps_its_order():
    filler = [f"The shop has an aisle number {n}." for n in range(200)]
    context = Context(["Kayaks are sold out.", *filler, "New kayaks come in June."])
    passage = context.passage_for("The shop has new kayaks in June.")
    assert passage.startswith("Kayaks are sold out.")
    assert passage.endswith("New kayaks come in June.")
    assert len(words(passage)) <= PASSAGE_WORDS


def test_the_best_sentence_is_kept_even_if_it_alone_is_too_long():
    long = "Kayaks " + "go on " * 60 + "sale."
    assert len(words(long)) > PASSAGE_WORDS
    assert Context([long, "Tents ship today."]).passage_for("Kayaks go on sale.") == long


@given(st.text(), st.text())
def test_any_text_gives_claims_with_an_overlap_from_0_to_1(output, source):
    context = Context([source])
    assert all(0 <= context.claim(each).overlap <= 1 for each in statements(output))
