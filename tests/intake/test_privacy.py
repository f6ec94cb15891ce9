import json
import random

import pytest
from pydantic import ValidationError

from monitor.messages import Feedback, Record
from monitor.privacy.redaction import Redactor
from monitor.privacy.settings import PrivacySettings
from tests.support.basics import make_record, make_result

EMAIL = "someone@example.com"
PRIVACY = Redactor(PrivacySettings(redact=True, patterns={"order": r"ORD-\d+"}))


@pytest.mark.parametrize(
    ("text", "mask"),
    [
        ("émile.o'x+1@mail.example.co.uk", "EMAIL"),
        ("4111111111111111", "CARD"),
        ("4111 1111 1111 1111 123", "CARD"),
        ("4111  1111  1111  1111", "CARD"),
        ("someone%40example.com", "EMAIL"),
        ("Authorization: Basic " + "x" * 20, "KEY"),
        ("API key: " + "x" * 9, "KEY"),
        ('password = "several plain words"', "KEY"),
        ('api_key\\": \\"xxxxxxxxx\\"', "KEY"),
        ("3782-822463-10005", "CARD"),
        ("+44 20 7946 0958", "PHONE"),
        ("+1 (202) 555-0143", "PHONE"),
        ("(202) 555-0143", "PHONE"),
        ("202.555.0143", "PHONE"),
        ("1-800-555-0143", "PHONE"),
        ("07700 900123", "PHONE"),
        ("020 7946 0958", "PHONE"),
        ("sk-proj-" + "x" * 30, "KEY"),
        ("AKIA" + "X" * 16, "KEY"),
        ("password: " + "x" * 9, "KEY"),
        ("-----BEGIN PRIVATE KEY-----\nxx\n-----END PRIVATE KEY-----", "KEY"),
        ("ORD-12", "ORDER"),
        ("４１１１　１１１１　１１１１　１１１１", "CARD"),
        ("٤١١١١١١١١١١١١١١١", "CARD"),
        ("4111.1111.1111.1111", "CARD"),
        ("０３ー５５５０ー０１４３", "PHONE"),
        ("(202)5550143", "PHONE"),
        ("(202)-555-0143", "PHONE"),
        ("(11) 95550-0143", "PHONE"),
        ("+34 655 501 430", "PHONE"),
        ("+1.2025550143", "PHONE"),
        ("ｌｉ＠ｅｘａｍｐｌｅ．ｃｏｍ", "EMAIL"),
        ("王芳@例子.中国", "EMAIL"),
        ("rene\u0301@example.com", "EMAIL"),
        ("password = Xk9(mP2)&vL", "KEY"),
        ("password: maria.lopez", "KEY"),
        ("token=dGhpcyBpcw==", "KEY"),
    ],
)
def test_personal_data_is_masked_whole(text, mask):
    assert PRIVACY.mask(f"See {text}, thanks") == f"See [{mask}], thanks"
    for escape in ("\\n", "\\r", "\\t"):
        assert PRIVACY.mask(f'"a{escape}{text}"') == f'"a{escape}[{mask}]"'


def test_a_password_in_a_url_is_masked():
    assert PRIVACY.mask("postgres://app:hunter2@db:5432/shop") == "postgres[KEY]db:5432/shop"
    assert PRIVACY.mask("http://db:5432/@shop") == "http://db:5432/@shop"


def test_ordinary_numbers_are_left():
    text = "On 2026-03-01 09:30, 1,250.00 for task-1234567890123456 at 1773480600000 (10.0.0.1)"
    assert PRIVACY.mask(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "token = parser.advance()",
        "api_key = os.environ['SHOP_KEY']",
        'secret = vault.read("shop", version=2)',
        "Client(api_key=settings.api_key)",
        "self.password = password",
        "token: Optional[str] = None",
        "API_KEY=${SHOP_API_KEY}",
        "Call hf_hub_download_with_retries or an sk-learn-compatible-model.",
        "token：令牌是模型处理文本的最小单位",
        "Sales moved by +3 250 000, then +1.250.000.000, or +0.12345678 and +31.415926.",
        "250+12345678",
        "2019 2020 2021 2022 2023 2024 2025 2026",
        "全角のＡＢＣと１２３はそのまま",
    ],
)
def test_code_amounts_and_prose_are_left(text):
    assert PRIVACY.mask(text) == text


def test_no_row_of_decimals_is_masked():
    draw = random.Random(1)
    for _ in range(2000):
        digits, scale = draw.choice([3, 4, 10, 16]), draw.choice([1, 1000, 10_000])
        row = " ".join(f"{draw.random() * scale:.{digits}f}" for _ in range(4))
        assert PRIVACY.mask(row) == row


@pytest.mark.parametrize(
    "sentence",
    [
        "请把收据寄给{}然后等待回复",
        "ユーザー{}までご連絡ください",
        "메일은{}으로 보내세요",
        "ส่งไปที่{}ได้เลย",
    ],
)
@pytest.mark.parametrize(
    ("text", "mask"),
    [(EMAIL, "[EMAIL]"), ("password=hunter2222", "[KEY]"), ("２０２-５５５-０１４３", "[PHONE]")],
)
def test_a_sentence_with_no_spaces_keeps_its_words(sentence, text, mask):
    assert PRIVACY.mask(sentence.format(text)) == sentence.format(mask)


def test_a_secret_inside_code_is_masked():
    assert "xxxx" not in PRIVACY.mask(f"token = wrap(sk-{'x' * 30})")
    assert "hunter" not in PRIVACY.mask("token = login(password=hunter2222)")


def test_a_look_up_finds_a_user_by_the_id_that_was_logged():
    stored = PRIVACY.redact(make_record(user_id=EMAIL)).user_id
    assert "someone" not in stored
    assert stored == PRIVACY.pseudonym(EMAIL) == PRIVACY.pseudonym(stored)
    assert stored != PRIVACY.pseudonym(f"x{EMAIL}")
    assert Redactor(PrivacySettings()).pseudonym(EMAIL) == EMAIL


def test_every_text_of_a_record_is_covered_and_sessions_stay_apart():
    calls = [{"name": EMAIL, "arguments": EMAIL}]
    scalars = ("id", "app", "input", "output", "model", "session_id", "trace_id", "span_name")
    record = Record(
        **dict.fromkeys(scalars, EMAIL),
        **{name: [EMAIL] for name in ("context", "reference", "retrieved_memory_ids")},
        messages=[{"role": "user", "content": EMAIL, "tool_calls": calls}],
        tool_calls=calls,
        tags={EMAIL: EMAIL},
    )
    redacted = PRIVACY.redact(record)
    assert "someone" not in redacted.model_dump_json()
    assert redacted.session_id != PRIVACY.redact(make_record(session_id=f"x{EMAIL}")).session_id
    assert PRIVACY.redact(make_record()) == make_record()


@pytest.mark.parametrize("settings", [{"include_text": False}, {"redact": "email"}])
def test_the_judges_words_are_protected_with_the_text(settings):
    privacy = Redactor(PrivacySettings(**settings))
    result = make_result(
        record=privacy.redact(
            make_record(
                output=EMAIL,
                context=[EMAIL],
                reference=EMAIL,
                errors=[{"step": "search", "message": EMAIL}],
            )
        ),
        feedback_text=EMAIL,
        criteria={"tone": {"rating": 9, "score": 0.9, "reasoning": EMAIL}},
        checks={"short": {"passed": True, "detail": EMAIL}},
        opinions=[{"model": "j", "review_result": "pass", "score": 1, "feedback_text": EMAIL}],
    )
    stored = privacy.for_storage(result)
    assert stored.record.errors[0].step == "search"
    assert "someone" not in stored.model_dump_json()
    assert (stored.record.id, stored.criteria["tone"].rating) == ("r-0", 9)


def test_a_pattern_that_would_backtrack_for_ever_finishes():
    text = "a" * 100_000
    assert Redactor(PrivacySettings(patterns={"x": "(a+)+b"})).mask(text) == text


@pytest.mark.parametrize("pattern", ["(", "(?<=a)b", "a*"])
def test_a_pattern_that_cannot_work_is_refused(pattern):
    with pytest.raises(ValidationError, match="pattern"):
        PrivacySettings(patterns={"x": pattern})


def test_a_pattern_that_fits_the_word_conversation_leaves_the_unit_alone():
    redactor = Redactor(PrivacySettings(patterns={"booking": r"\b[a-z0-9]{12}\b"}))
    redacted = redactor.redact(make_record(output="It is k3j9x0q2m7ab.", unit="conversation"))
    assert (redacted.unit, redacted.output) == ("conversation", "It is [BOOKING].")


DEFAULT = Redactor(PrivacySettings())
KEY = "sk-proj-" + "x" * 30


def test_keys_and_cards_are_masked_unless_that_is_turned_off():
    record = make_record(output=f"{KEY} 4111 1111 1111 1111 {EMAIL}")
    assert DEFAULT.redact(record).output == f"[KEY] [CARD] {EMAIL}"
    assert Redactor(PrivacySettings(redact=False)).redact(record) == record


@pytest.mark.parametrize(
    ("settings", "keeps"),
    [
        ({}, True),
        ({"redact": False}, True),
        ({"redact": True}, False),
        ({"patterns": {"order": "ORD"}}, False),
        ({"include_text": False}, False),
    ],
)
def test_a_dead_letter_loses_its_bytes_only_if_more_privacy_was_asked_for(settings, keeps):
    assert Redactor(PrivacySettings(**settings)).keeps_dead_letter_bytes == keeps


def escaped(text, characters):
    return "".join(f"\\u{ord(c):04X}" if c in characters else c for c in text)


@pytest.mark.parametrize("depth", [1, 2, 4])
@pytest.mark.parametrize("characters", ["", "+<>@/", "-4 1k"])
@pytest.mark.parametrize(
    ("field", "value", "masked"),
    [
        ("to", "+44 20 7946 0958", "[PHONE]"),
        ("to", f"Desk <{EMAIL}>", "Desk <[EMAIL]>"),
        ("note", "Paid\n4111\u00a01111\u00a01111\u00a01111 😀", "Paid\n[CARD] 😀"),
        ("note", f'Use "{KEY}"', 'Use "[KEY]"'),
        ("note", "See\tORD-14", "See\t[ORDER]"),
        ("url", "postgres://app:hunter2@db/shop", "postgres[KEY]db/shop"),
        ("db_password", "correct horse", "[KEY]"),
    ],
)
def test_escaped_json_is_masked_and_stays_json(field, value, masked, characters, depth):
    pieces = [escaped(c, characters) if c in characters else json.dumps(c)[1:-1] for c in value]
    written = f'{{"{field}": "{"".join(pieces)}"}}'
    for _ in range(depth - 1):
        written = json.dumps(written)
    (read,) = PRIVACY.redact(make_record(context=[written])).context
    for _ in range(depth):
        read = json.loads(read)
    assert read == {field: masked}


def test_long_numbers_stay_as_ids_and_a_users_card_does_not():
    draw = random.Random(1)
    for _ in range(500):
        number = str(draw.randrange(10**15, 10**19))
        ids = {"id": f"{number}:1", "trace_id": number, "span_id": number[:16]}
        record = make_record(**ids, session_id=number[:18].ljust(18, "7"))
        assert DEFAULT.redact(record) == record
    card = "4111111111111111"
    record = DEFAULT.redact(make_record(id=card, user_id=card))
    thumb = DEFAULT.feedback_for_storage(
        Feedback(id="f", rating="up", record_id=card, user_id=card)
    )
    assert (thumb.record_id, thumb.user_id) == (record.id, record.user_id)
    assert record.user_id == DEFAULT.pseudonym(card) != card


@pytest.mark.parametrize("gap", ["\t", "\n", "\r\n", " \n", "\\n", "\\t"])
@pytest.mark.parametrize(
    "card",
    [
        "4111|1111|1111|1111",
        "4111 1111|1111 1111",
        "3782|822463|10005",
        "4111|1111|1111|1111|123",
    ],
)
def test_a_card_across_lines_or_cells_is_masked(card, gap):
    record = make_record(output=f"Pay with {card.replace('|', gap)} today.")
    assert DEFAULT.redact(record).output == "Pay with [CARD] today."


def test_a_column_of_numbers_is_no_card_and_a_card_takes_no_line_with_it():
    draw = random.Random(1)
    for _ in range(200):
        column = make_record(output="\n".join(str(draw.randrange(1000, 9999)) for _ in range(8)))
        assert DEFAULT.redact(column) == column
    record = make_record(output="Order 12345\n4111 1111 1111 1111\n2026")
    assert DEFAULT.redact(record).output == "Order 12345\n[CARD]\n2026"
