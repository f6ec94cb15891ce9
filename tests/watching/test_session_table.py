from monitor.watching.stats.session_table import SessionResiduals, SessionTable


def test_the_latest_sessions_come_back_exactly_whatever_their_signals_are_named():
    table, expected = SessionTable({}, most=10), {}
    for number in range(500):
        key, session = number * 7 % 13, SessionResiduals(number, {f"s{number}": 0.1, "x": -1 / 3})
        table.put(key, session)
        expected.pop(key, None)
        expected[key] = session
        assert list(table.items()) == list(expected.items())[-10:]
    assert len(table._lists) < 100
