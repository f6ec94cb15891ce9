"""The counts in an alert's sentences are those that a reader would check it by."""

from monitor.explain.causes import grown_cause
from monitor.explain.diagnosis import diagnosed
from monitor.explain.examples import Excerpt
from monitor.explain.questions import Asked
from monitor.model.observation import Change
from monitor.model.signals import FAIL
from monitor.model.slices import WHOLE
from tests.reviewing.results import answer, make_alert
from tests.support.basics import make_result


def asked(results, failed):
    made = [make_result(n, n >= failed, cause="invented fact") for n in range(results)]
    return [Asked.of(each, 0, (), Excerpt.of(each), reads_text=False) for each in made]


def test_the_only_cause_is_shown_by_the_share_that_grew():
    sentence = grown_cause(asked(2000, 111), asked(8, 5))
    assert sentence.endswith('"invented fact": 5 of 8 results, against 111 of 2,000 before.')


def test_a_cause_that_grew_no_more_than_chance_allows_is_not_named():
    assert grown_cause(asked(473, 34), asked(14, 3)) is None


def test_a_keyword_is_counted_from_the_incidents_start():
    rows = []
    for number in range(60):
        is_refund = number == 30 or (number >= 40 and number % 2 == 0)
        result = answer(
            number, number < 40 or not is_refund, input="refund" if is_refund else "size"
        )
        rows.append(Asked.of(result, number, (), Excerpt.of(result), reads_text=True))
    alert = diagnosed(make_alert(), rows, Change(FAIL, WHOLE, 0, 0.5, 40), [], only_news=True)
    assert 'Questions with "refund" failed 10 of 10, against 0 of 10 others.' in alert.summary
