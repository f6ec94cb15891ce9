"""aiokafka's private names are used in one file, and are still what that file was written for.

When a fingerprint fails after an upgrade, compare that code with its use in
`monitor/kafka/internals.py`, run `tests/kafka`, and then record the new fingerprint.
"""

import ast
import inspect
import zlib
from functools import cache
from pathlib import Path

import aiokafka
import pytest
from aiokafka import TopicPartition
from aiokafka.consumer import fetcher
from aiokafka.record.default_records import DefaultRecordBatchBuilder

from monitor.kafka import internals
from monitor.kafka.plain_message import Undecodable

PACKAGE = Path(internals.__file__).parent
# The code that we extend, call, or read the attributes of.
FINGERPRINTS = {
    "admin/client.py AIOKafkaAdminClient._send_request": 0x37D7CC1D,
    "conn.py AIOKafkaConnection.send": 0xBBE20831,
    "consumer/consumer.py AIOKafkaConsumer.start": 0xD8DE35D5,
    "consumer/fetcher.py Fetcher": 0x76C57981,
    "consumer/fetcher.py FetchResult": 0xCE0D7956,
    "consumer/fetcher.py PartitionRecords": 0xEDB26A8D,
    "consumer/group_coordinator.py GroupCoordinator.reset_generation": 0x15ACC02A,
    "protocol/api.py Request": 0x714CCD91,
    "protocol/metadata.py MetadataRequest": 0x45F1D4C3,
}


@cache
def pinned_source(place):
    file, path = place.split()
    source = (Path(aiokafka.__file__).parent / file).read_text()
    node = ast.parse(source)
    for name in path.split("."):
        node = next(each for each in node.body if getattr(each, "name", None) == name)
    return ast.get_source_segment(source, node)


def private_attributes(path):
    """Yield each `x._name` in a file, with the source of its `x`."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Attribute) and node.attr[0] == "_" and node.attr[-1] != "_":
            yield ast.unparse(node.value), node


@pytest.mark.parametrize("place", FINGERPRINTS)
def test_the_code_that_we_reach_into_has_not_changed(place):
    assert zlib.crc32(pinned_source(place).encode()) == FINGERPRINTS[place]


def test_each_private_name_that_we_use_is_ours_or_in_that_code():
    source = inspect.getsource(internals)
    used = [node for _, node in private_attributes(PACKAGE / "internals.py")]
    pinned = "\n".join(map(pinned_source, FINGERPRINTS))
    ours = {node.attr for node in used if isinstance(node.ctx, ast.Store)}
    theirs = {node.attr for node in used if f"def {node.attr}(" not in source} - ours
    assert len(theirs) > 10
    assert {name for name in theirs if name not in pinned} == set()


def test_no_other_file_uses_a_private_name_of_another_object():
    uses = {
        f"{path.name}: {owner}.{node.attr}"
        for path in PACKAGE.glob("*.py")
        for owner, node in private_attributes(path)
        if owner != "self" and path.name != "internals.py"
    }
    assert uses == set()


def test_a_corrupt_batch_costs_its_own_offsets_and_no_others():
    def batch(base_offset, corrupt=False):
        builder = DefaultRecordBatchBuilder(2, 0, 0, -1, -1, -1, 1000)
        for number in range(2):
            builder.append(number, 0, None, b"value", [])
        data = bytearray(builder.build())
        data[:8] = base_offset.to_bytes(8)
        data[-3] ^= corrupt
        return bytes(data)

    def fetch_from(offset):
        data = b"".join(each for base, each in log.items() if base + 2 > offset)
        options = (None, offset, None, None, True, fetcher.READ_COMMITTED)
        at = TopicPartition("topic", 0)
        return fetcher.PartitionRecords(at, internals._Batches(data, 1000), *options)

    log = {0: batch(0), 5: batch(5, corrupt=True), 7: batch(7)}
    read, offset = [], 0
    while offset < 9:
        read += (fetched := fetch_from(offset))
        offset = fetched.next_fetch_offset
    assert [each.offset for each in read] == [0, 1, 5, 6, 7, 8]
    assert [each.offset for each in read if isinstance(each, Undecodable)] == [5, 6]
