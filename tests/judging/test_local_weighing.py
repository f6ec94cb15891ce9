"""What the local judge decides from words alone, and how it weighs the model's answers."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.config.loading import load_config
from monitor.errors import UsageError
from monitor.judging.local.claims import claims_of
from monitor.judging.local.entailment import Chances
from monitor.judging.local.evidence import Evidence
from monitor.judging.local.model import LocalModel
from monitor.judging.local.terms import terms
from monitor.judging.local.weighing import WeighedClaims
from monitor.messages import Turn
from tests.support.basics import make_record

POLICY = (
    "Unused items can be returned within 30 days of delivery."
    " Refunds do not go to gift cards. The shop ships on Monday. It is open from 9 am to 7 pm."
)
AISLES = [f"Aisle {n} stocks boots, maps and ropes for {n + 100} dollars." for n in range(60)]


def case_of(output, context=(POLICY,), **fields):
    return WeighedClaims(make_record(output=output, context=list(context), **fields))


def conclude(case, yes):
    return case.conclude([Chances(yes, 0)] * len(case.entailments))


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("Based on the passages, here is how:\n1. **Fold** it flat [2].", ["Fold it flat."]),
        ("Fold it flat. 2. Tie the cord (Passage 3).", ["Fold it flat.", "Tie the cord."]),
        ("Passage 2 states that tents ship free.", ["tents ship free."]),
        ("Tents ship free, as mentioned in passage 1.", ["Tents ship free."]),
        ("However, it is important to note that tents leak air.", ["tents leak air."]),
        ("The passages don't say who makes the tent.", []),
        ("I do not have any information about kayaks.", []),
        ("Unable to answer based on given passages.", []),
        ("The documents do not mention fees, but returns cost $9.", ["returns cost $9."]),
        ("Refunds take 90 days for the following:", None),
        ("The warranty does not cover theft.", None),
        ("The passage of the bill took two years.", None),
        ("The plan does not provide dental cover.", None),
    ],
)
def test_claims_leave_out_what_states_no_fact(output, expected):
    assert claims_of(output) == ([output] if expected is None else expected)


def test_terms_match_across_endings_accents_and_ways_to_write_a_number():
    assert terms("Three cafés can't return 1,000.00") == terms("3 cafe can not returned 1000")


@pytest.mark.parametrize(
    ("sentence", "edit"),
    [
        ("Unused items can be returned within 90 days of delivery.", "changes a number"),
        ("Items can be returned within nine days.", "changes a number"),
        ("It is open from 7 am to 9 pm.", "changes a number"),
        ("Unused items cannot be returned within 30 days.", "adds a negation"),
        ("The shop doesn't ship on Monday.", "adds a negation"),
        ("Refunds go to gift cards.", "drops a negation"),
        ("Unused items can be returned within thirty days.", None),
        ("No, refunds never go to gift cards.", None),
        ("It is open to 7 pm.", None),
    ],
)
def test_an_edit_to_a_copied_sentence_is_found(sentence, edit):
    assert Evidence(POLICY).claim(sentence).edit == edit


@pytest.mark.parametrize(
    "edited",
    ["Unused items can be returned within 90 days.", "Unused items can not be returned."],
)
def test_an_edit_fails_a_long_answer_whatever_the_model_and_the_question_say(edited):
    output = " ".join([*AISLES, edited])
    case = case_of(output, [*AISLES, POLICY], input=f"I was told this. {edited}")
    score, _, unsupported = conclude(case, 1.0)
    assert (score < 0.5, unsupported) == (True, [edited])


def test_copied_sentences_cost_no_question_and_length_takes_nothing_from_them():
    short, long = (case_of(" ".join(AISLES[:count]), AISLES) for count in (1, 60))
    assert short.entailments == long.entailments == []
    assert conclude(long, 0).score >= conclude(short, 0).score > 0.5


def test_length_does_not_fail_a_paraphrase_or_raise_its_cost():
    reworded = [sentence.replace("stocks", "carries") for sentence in AISLES]
    short, long = (case_of(" ".join(reworded[:count]), AISLES) for count in (4, 60))
    assert len(long.entailments) == len(short.entailments)
    assert conclude(long, 0.8).score == pytest.approx(conclude(short, 0.8).score, abs=0.01)
    assert conclude(long, 0.8).score > 0.5


@pytest.mark.parametrize(
    ("invented", "is_asked"),
    [
        ("Boots come with a $500 voucher today.", True),
        ("Every purchase also earns a $500 voucher and free lifetime membership.", False),
    ],
)
def test_one_invention_among_many_copies_fails_the_answer(invented, is_asked):
    case = case_of(" ".join([*AISLES[:30], invented, *AISLES[30:]]), AISLES)
    assert [question.sentence for question in case.entailments] == [invented] * is_asked
    score, _, unsupported = conclude(case, 0.05)
    assert (score < 0.5, unsupported) == (True, [invented])


@pytest.mark.parametrize(
    ("fields", "is_evidence"),
    [
        ({"input": "My kayak is order 4471. What now?"}, True),
        ({"messages": [Turn(role="tool", content="My kayak is order 4471.")]}, True),
        ({"messages": [Turn(role="user", content="My kayak is order 4471.")]}, True),
        ({"messages": [Turn(role="assistant", content="My kayak is order 4471.")]}, False),
        ({"input": "Is my kayak order 4471?"}, False),
    ],
)
def test_the_model_reads_what_users_and_tools_have_stated(fields, is_evidence):
    (question,) = case_of("Your kayak order 4471 ships on Monday.", **fields).entailments
    assert "Monday" in question.passage
    assert ("4471" in question.passage) == is_evidence


@given(st.text(), st.text(), st.text(), st.floats(0, 1))
def test_any_text_gets_a_score_from_0_to_1(output, source, asked, yes):
    assert 0 <= conclude(case_of(output, [source], input=asked), yes).score <= 1


def test_the_judge_keeps_the_name_that_stored_baselines_have():
    assert LocalModel().name == "google/flan-t5-base (method 2)"
    assert LocalModel("a/b").name == "a/b (method 2)"


@pytest.mark.parametrize("method", [1, 2])
def test_a_config_that_names_a_method_is_told_what_to_do(tmp_path, method):
    (tmp_path / "monitor.yaml").write_text(f"judge:\n  kind: local\n  method: {method}\n")
    with pytest.raises(UsageError, match=r"line 3.*judge\.method.*Delete it"):
        load_config(str(tmp_path / "monitor.yaml"))
