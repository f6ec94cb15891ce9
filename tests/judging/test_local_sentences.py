import pytest

from monitor.judging.local.sentences import sentences, without_courtesies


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
