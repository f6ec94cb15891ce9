import os
import sys
from contextlib import closing

import pytest
from hypothesis import settings

# The tests start hundreds of processes, which would otherwise each compile all the source.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

pytest.register_assert_rewrite("tests.support")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SLOW_SERVICES = {"apache", "apache_address", "postgres", "postgresql"}


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests that are marked slow")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Leave out the slow tests, unless an option asks for them or a path names them."""
    for item in items:
        chosen = item.callspec.params if hasattr(item, "callspec") else {}
        variants = [chosen.get("cluster"), chosen.get("database_url")]
        if SLOW_SERVICES.intersection([*item.fixturenames, *variants]):
            item.add_marker(pytest.mark.slow)
    named = config.args_source == config.ArgsSource.ARGS
    if not (named or config.option.slow or config.option.markexpr):
        config.option.markexpr = "not slow"


@pytest.fixture(scope="session")
def apache_address():
    from tests.support import basics, kafka

    if kafka.named_broker():
        yield kafka.named_broker()
        return
    if not kafka.can_run_apache_kafka():
        basics.missing_service("Java with Maven, for Apache Kafka,")
    with kafka.ApacheKafka() as broker:
        yield broker.address


@pytest.fixture
def apache(apache_address):
    """Fresh topics on Apache Kafka, for what the embedded broker can't do."""
    from tests.support.kafka import Cluster

    with closing(Cluster(apache_address)) as cluster:
        yield cluster


@pytest.fixture
def embedded():
    from monitor.kafka.embedded import embedded_broker
    from tests.support.kafka import Cluster

    with embedded_broker() as address, closing(Cluster(address, embedded=True)) as cluster:
        yield cluster


@pytest.fixture(params=["embedded", "apache"])
def cluster(request):
    """Each broker in turn, with the input topic made."""
    cluster = request.getfixturevalue(request.param)
    cluster.create(partitions=2)
    return cluster
