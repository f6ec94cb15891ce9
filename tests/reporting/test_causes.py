"""The sentence about the cause that grew."""

from monitor.explain.causes import grown_cause
from monitor.explain.examples import Excerpt
from monitor.explain.questions import Asked
from tests.support.basics import make_result


def asked(results, failed):
    made = [make_result(n, n >= failed, cause="invented fact") for n in range(results)]
    return [Asked.of(each, 0, (), Excerpt.of(each), reads_text=False) for each in made]


def test_the_only_cause_is_shown_by_the_share_that_grew():
    sentence = grown_cause(asked(2000, 111), asked(8, 5))
    assert sentence.endswith('"invented fact": 5 of 8 results, against 111 of 2,000 before.')
