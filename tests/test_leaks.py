"""Ways in which a secret or a forgotten user's words once got past the defaults."""

from datetime import timedelta
from types import SimpleNamespace

import pytest

from monitor.config.sections import Config
from monitor.messages import Example, Feedback
from monitor.privacy.redaction import Redactor
from monitor.privacy.settings import PrivacySettings
from monitor.privacy.tombstones import Tombstones
from monitor.worker.watch.alerts_topic import AlertsTopic
from tests.notifying.helpers import make_alert
from tests.support.basics import make_record

REDACTOR = Redactor(PrivacySettings())


@pytest.mark.parametrize(
    ("written", "masked"),
    [
        ("**API key:** 8f3a9c1d77e24b60aa", "**API key:** [KEY]"),
        ("**Password**: hunter2hunter2", "**Password**: [KEY]"),
        ("`token`: 8f3a9c1d77e24b60aa", "`token`: [KEY]"),
        ("_4111 1111 1111 1111_", "_[CARD]_"),
        ("__4111111111111111__", "__[CARD]__"),
        ("_sk-abcdefghijklmnop1234567_", "_[KEY]_"),
        ("**Secret:** consistency wins", "**Secret:** consistency wins"),
        ("load_hf_dataset_from_the_hub()", "load_hf_dataset_from_the_hub()"),
    ],
)
def test_markdown_hides_no_secret_from_the_mask(written, masked):
    assert REDACTOR.mask(written) == masked


def test_a_tag_that_is_named_as_a_secret_is_masked():
    record = make_record(tags={"api_key": "8f3a9c1d77e24b60aa", "release": "2026-03-01.42"})
    assert REDACTOR.redact(record).tags == {"api_key": "[KEY]", "release": "2026-03-01.42"}


@pytest.mark.parametrize(
    ("named", "is_covered"),
    [("result-1", True), ("r-1", True), ("span-1", True), ("r-2", False), ("None", False)],
)
def test_a_late_thumb_on_a_forgotten_answer_is_kept_out(named, is_covered):
    tombstones = Tombstones()
    tombstones.add_result("result-1", make_record(1, span_id="span-1"))
    tombstones.add_result("result-3", make_record(3, id="None"))
    thumb = Feedback(id="f", rating="down", comment="My rash is worse.", record_id=named)
    assert tombstones.covers(thumb) is is_covered


async def test_a_late_resolution_does_not_repeat_the_judges_words():
    published = []

    async def publish(_, alert, key):
        published.append([each.feedback_text for each in alert.examples])

    topic = AlertsTopic(
        SimpleNamespace(publish=publish), SimpleNamespace(alert_copies={}), Config()
    )
    first = make_alert(examples=[Example(result_id="1", record_id="1", feedback_text="Words.")])
    soon = first.model_copy(update={"update": 1, "at": first.at + timedelta(hours=1)})
    late = soon.model_copy(update={"status": "resolved", "at": first.at + timedelta(days=10)})
    for alert in (first, soon, late):
        await topic.publish(alert)
    assert published == [["Words."], ["Words."], [""]]
