"""No reply of a saved chat is lost in silence, and the proposed mapping reads each of them."""

import json

import pytest

from tests.intake.helpers import read
from tests.support.commands import run_here, write_lines

CHATS = [
    [
        ("Can I rent a bike on Monday?", "Yes, you can rent one from ten until six."),
        ("How much is a helmet?", "A helmet costs four euros a day."),
    ],
    [
        ("Where do I return it?", "Return it at any of our three shops."),
        ("Do you sell maps?", "We give you a map of the town for nothing."),
    ],
]
EXCHANGES = [exchange for chat in CHATS for exchange in chat]


def turns(chat, user="user", assistant="assistant", role="role", words="content"):
    return [
        {role: speaker, words: said}
        for exchange in chat
        for speaker, said in zip((user, assistant), exchange, strict=True)
    ]


def timed(chat):
    return [turn | {"timestamp": f"2026-03-01T10:0{n}:00Z"} for n, turn in enumerate(turns(chat))]


def halves(chat):
    return [half for asked, said in chat for half in ({"guest": asked}, {"shop": said})]


STORES = {
    "bare lists": [turns(chat) for chat in CHATS],
    "a field of turns": [{"messages": turns(chat)} for chat in CHATS],
    "turns with times": [{"messages": timed(chat)} for chat in CHATS],
    "listed in a document": [{"chats": [{"messages": turns(chat)} for chat in CHATS]}],
    "keyed by id": [{f"c{n}": {"messages": turns(chat)} for n, chat in enumerate(CHATS)}],
    "keyed by name": [{"ada": {"messages": turns(CHATS[0])}, "bo": {"messages": turns(CHATS[1])}}],
    "the product's name as a role": [turns(chat, assistant="Velo") for chat in CHATS],
    "the user's name as a role": [{"messages": turns(chat, user="Ada")} for chat in CHATS],
    "spaces around a role": [turns(chat, user=" user ") for chat in CHATS],
    "a role of two words": [
        {
            f"c{n}": {"title": "Bikes", "messages": turns(chat, assistant="Shop Helper")}
            for n, chat in enumerate(CHATS)
        }
    ],
    "names of its own": [{"log": turns(chat, "in", "out", "way", "body")} for chat in CHATS],
    "a field for each speaker": [{"history": halves(chat)} for chat in CHATS],
}
PAIRS = {
    "one list": [{"history": EXCHANGES}],
    "keyed by id": [{f"s{n}": chat for n, chat in enumerate(CHATS)}],
    "listed in a document": [{"all": [{"history": chat} for chat in CHATS]}],
}


def as_proposed(tmp_path, logs):
    """Read logs by the mapping that `inspect` prints for them."""
    file = write_lines(tmp_path, logs)
    advice = run_here("inspect", file).stderr
    config = tmp_path / "monitor.yaml"
    config.write_text(advice[advice.index("\nintake:\n") :])
    output = tmp_path / "records.jsonl"
    done = run_here("inspect", file, "-c", config, "-o", output)
    assert done.status == 0 and "Warning" not in done.stderr
    return [json.loads(line) for line in output.read_text().splitlines()]


def texts_of(records):
    return [(record["input"], record["output"]) for record in records]


@pytest.mark.parametrize("store", STORES)
def test_every_reply_is_read_with_the_history_of_its_own_chat(tmp_path, store):
    records = as_proposed(tmp_path, STORES[store])
    assert texts_of(records) == EXCHANGES
    assert CHATS[1][0][1] in json.dumps(records[-1])
    assert CHATS[0][0][1] not in json.dumps(records[-1])


@pytest.mark.parametrize("store", PAIRS)
def test_a_history_of_pairs_gives_a_record_for_each(tmp_path, store):
    assert texts_of(as_proposed(tmp_path, PAIRS[store])) == EXCHANGES


def test_a_history_beside_the_answer_is_not_taken_for_the_records(tmp_path):
    logs = [
        {"ticket_question": asked, "desk_reply": said, "past": turns(CHATS[0], assistant="Velo")}
        for asked, said in CHATS[1]
    ]
    assert texts_of(as_proposed(tmp_path, logs)) == CHATS[1]


def test_a_chat_that_is_logged_as_it_grows_gives_each_reply_once(tmp_path):
    logs = [{"log": turns(EXCHANGES[:count], assistant="Velo")} for count in range(1, 5)]
    assert [record["output"] for record in as_proposed(tmp_path, logs)] == [
        said for _, said in EXCHANGES
    ]


def test_one_earlier_reply_in_the_log_of_a_call_is_no_doubt(tmp_path):
    done = run_here("inspect", write_lines(tmp_path, [{"messages": turns(CHATS[0])}]))
    assert (done.status, "Warning" in done.stderr) == (0, False)


@pytest.mark.parametrize("examples", [1, 2])
def test_the_examples_that_every_prompt_repeats_are_no_doubt(tmp_path, examples):
    asked = [(f"Is bike {n} free?", f"Yes, bike {n} is free today.") for n in range(10)]
    logs = [{"messages": turns([*CHATS[0][:examples], exchange])} for exchange in asked]
    done = run_here("inspect", write_lines(tmp_path, logs))
    assert (done.status, "Warning" in done.stderr) == (0, False)


def test_the_whole_reply_is_proposed_and_not_one_of_the_tips_parsed_from_it(tmp_path):
    tips = ["Check the brakes before you set off.", "Keep to the marked lanes in the old town."]
    logs = [
        {"query": asked, "llm_raw": said, "llm_parsed": {"tips": [f"{said} {tip}" for tip in tips]}}
        for asked, said in EXCHANGES
    ]
    assert texts_of(as_proposed(tmp_path, logs)) == EXCHANGES


async def test_a_chat_that_is_listed_newest_first_is_read_in_the_order_of_its_times():
    records = (await read(timed(CHATS[0])[::-1])).records
    assert [(record.input, record.output) for record in records] == CHATS[0]


async def test_a_chat_that_opens_with_a_greeting_and_ends_with_thanks_is_not_turned_round():
    chat = timed([("", "Welcome to the shop."), *CHATS[0], ("Thank you.", "")])[1:-1]
    records = (await read(chat)).records
    assert [(record.input, record.output) for record in records] == CHATS[0]


async def test_an_unanswered_chat_among_the_mapped_ones_is_a_skip():
    chats = [{"turns": turns(CHATS[0])}, {"turns": turns(CHATS[1])[:1]}]
    reading = await read({"chats": chats}, mapping={"records": "chats[].turns"})
    assert (len(reading.records), reading.skips) == (2, ["no_output"])


@pytest.mark.parametrize("clock", ["08:42", "8:42:10 PM"])
async def test_a_turn_whose_time_has_no_date_is_read_without_it(clock):
    records = (await read([turn | {"timestamp": clock} for turn in turns(CHATS[0])])).records
    assert [(record.output, record.timestamp) for record in records] == [
        (said, None) for _, said in CHATS[0]
    ]


async def test_a_mapping_can_rename_a_role():
    renamed = "messages[*].{role: role == 'Velo' && 'assistant' || role, content: content}"
    log = {"messages": turns(CHATS[0], assistant="Velo")}
    records = (await read(log, mapping={"records": renamed})).records
    assert [(record.input, record.output) for record in records] == CHATS[0]
