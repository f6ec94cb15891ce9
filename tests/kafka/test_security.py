"""TLS, SASL and ACLs against an Apache Kafka that demands them."""

import base64
import json
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
import trustme
from confluent_kafka.admin import AclBinding
from cryptography.hazmat.primitives import serialization

from monitor.common.clock import utc_now
from monitor.errors import Unreachable, UsageError
from monitor.kafka.bus import Bus
from monitor.kafka.own_retention import Notice, bound_own_topics
from monitor.kafka.retention import configs_of
from monitor.kafka.settings import KafkaSettings
from monitor.state.table import scratch_table
from tests.support.basics import eventually, make_record, missing_service, wait_for
from tests.support.kafka import ApacheKafka, Cluster, can_run_apache_kafka
from tests.support.logs import capture_logs
from tests.support.scripted_judge import ScriptedJudge
from tests.support.workers import Worker, write_config

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("secure-kafka")]

MODULES = "org.apache.kafka.common.security"
SCRAM = {"mechanism": "SCRAM-SHA-512", "username": "worker", "password": "right-horse"}
PLAIN = SCRAM | {"mechanism": "PLAIN"}


def pkcs8_with_chain(certificate):
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    as_pkcs8 = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return as_pkcs8 + certificate.cert_chain_pems[0].bytes()


def unsigned_token():
    parts = [{"alg": "none"}, {"sub": "worker", "iat": time.time() - 9, "exp": time.time() + 900}]
    encoded = [base64.urlsafe_b64encode(json.dumps(part).encode()).decode() for part in parts]
    return ".".join(part.rstrip("=") for part in encoded) + "."


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    if not can_run_apache_kafka():
        missing_service("Java with Maven")
    folder, ours, theirs = tmp_path_factory.mktemp("tls"), trustme.CA(), trustme.CA()
    files = {
        "ca": ours.cert_pem.bytes(),
        "other_ca": theirs.cert_pem.bytes(),
        "broker": pkcs8_with_chain(ours.issue_cert("127.0.0.1")),
        "client": pkcs8_with_chain(ours.issue_cert("worker.test", common_name="worker")),
        "stranger": pkcs8_with_chain(theirs.issue_cert("worker.test")),
        "token": unsigned_token().encode(),
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "broker",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "ca",
        "listener.name.mutual.ssl.client.auth": "required",
        "listener.name.sasl.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.sasl.plain.sasl.jaas.config": (
            f'{MODULES}.plain.PlainLoginModule required user_worker="right-horse";'
        ),
        "listener.name.sasl.scram-sha-512.sasl.jaas.config": (
            f"{MODULES}.scram.ScramLoginModule required;"
        ),
        "listener.name.sasl.oauthbearer.sasl.jaas.config": (
            f"{MODULES}.oauthbearer.OAuthBearerLoginModule required"
            ' unsecuredLoginStringClaim_sub="broker";'
        ),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    user = ["--add-scram", "SCRAM-SHA-512=[name=worker,password=right-horse]"]
    with ApacheKafka(properties, {"SASL": "SASL_SSL", "MUTUAL": "SSL"}, user) as broker:
        yield SimpleNamespace(broker=broker, folder=folder)


async def connect(secure, listener, **keys):
    keys = {"bootstrap_servers": secure.broker.addresses[listener], "tls": {"ca_file": "ca"}} | keys
    settings = KafkaSettings.model_validate(keys, context={"folder": secure.folder})
    async with Bus(settings, give_up_after=0) as bus:
        return (await bus.admin.describe_cluster())["brokers"]


@pytest.mark.parametrize(
    ("listener", "keys"),
    [
        ("SASL", {"sasl": SCRAM}),
        ("SASL", {"sasl": PLAIN}),
        ("SASL", {"sasl": {"mechanism": "OAUTHBEARER", "token_file": "token"}}),
        ("MUTUAL", {"tls": {"ca_file": "ca", "cert_file": "client"}}),
    ],
)
async def test_each_way_of_signing_in_works(secure, listener, keys):
    assert len(await connect(secure, listener, **keys)) == 1


async def test_a_token_is_fetched_with_client_credentials(secure):
    class Grants(BaseHTTPRequestHandler):
        def do_POST(self):
            form = self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200 if b"client_secret=right-horse" in form else 401)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"access_token": unsigned_token()}).encode())

    with HTTPServer(("127.0.0.1", 0), Grants) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/token"
        sasl = SCRAM | {"mechanism": "OAUTHBEARER", "token_url": url}
        assert await connect(secure, "SASL", sasl=sasl)
        with pytest.raises(Unreachable, match=r"no OAuth token.*401"):
            await connect(secure, "SASL", sasl=sasl | {"password": "wrong"})
        server.shutdown()


@pytest.mark.parametrize(
    ("listener", "keys", "words"),
    [
        ("SASL", {"sasl": SCRAM | {"password": "wrong-horse"}}, "wrong username, password"),
        ("SASL", {"sasl": PLAIN | {"password": "wrong-horse"}}, "wrong username, password"),
        ("SASL", {"sasl": SCRAM | {"mechanism": "SCRAM-SHA-256"}}, "kafka.sasl.mechanism"),
        ("SASL", {"sasl": SCRAM, "tls": {"ca_file": "other_ca"}}, "certificate is not trusted"),
        ("SASL", {"sasl": SCRAM, "tls": None}, "kafka.tls"),
        ("SASL", {}, "kafka.sasl"),
        ("MUTUAL", {}, "client certificate"),
        ("MUTUAL", {"tls": {"ca_file": "ca", "cert_file": "stranger"}}, "client certificate"),
    ],
)
async def test_a_wrong_password_or_certificate_is_named_as_such(secure, listener, keys, words):
    with pytest.raises(Unreachable, match=words) as raised:
        await connect(secure, listener, **keys)
    assert "horse" not in str(raised.value)


def test_a_certificate_file_that_is_missing_is_a_config_mistake():
    with pytest.raises(UsageError, match="ca_file"):
        Bus(KafkaSettings(tls={"ca_file": "nowhere.pem"}))


def allow(cluster, kind, name, pattern, *operations):
    acls = [AclBinding(kind, name, pattern, "User:worker", "*", o, "allow") for o in operations]
    for creating in cluster.admin.create_acls(acls).values():
        creating.result(60)


def worker_login(secure):
    return {
        "bootstrap_servers": secure.broker.addresses["SASL"],
        "sasl": SCRAM,
        "tls": {"ca_file": str(secure.folder / "ca")},
    }


async def test_a_retention_that_the_acls_keep_us_from_setting_is_left_and_named(secure):
    with closing(Cluster(secure.broker.address)) as cluster:
        cluster.create(results := cluster.topic("results"))
        allow(cluster, "topic", results, "literal", "read", "describe_configs")
        async with Bus(KafkaSettings(**cluster.settings | worker_login(secure))) as bus:
            await eventually(lambda: configs_of(bus, [results]))
            with capture_logs() as logs:
                await bound_own_topics(bus, scratch_table(Notice), utc_now())
        assert cluster.config_of(results) == {}
    assert ["Grant the AlterConfigs ACL" in line["event"] for line in logs] == [True]


def test_over_scram_and_tls_a_missing_acl_is_named_and_the_documented_ones_suffice(
    secure, tmp_path
):
    kafka = worker_login(secure)
    with closing(Cluster(secure.broker.address)) as cluster, ScriptedJudge() as judge:
        cluster.create()
        cluster.send([make_record()])
        allow(cluster, "topic", cluster.input, "prefixed", "read")
        with Worker(write_config(tmp_path, cluster, judge.url, kafka=kafka), wait=False) as worker:
            wait_for(lambda: "Grant the Create" in worker.log)
            allow(cluster, "topic", f"{cluster.prefix}.", "prefixed", "create", "read", "write")
            wait_for(lambda: "Read ACL on that group" in worker.log)
            allow(cluster, "group", cluster.prefix, "prefixed", "read")
            (result,) = wait_for(lambda: cluster.read("results"))
            wait_for(lambda: "Grant the DescribeConfigs ACL" in worker.log)
            worker.stop()
    assert result["record"]["id"] == "r-0"
    assert "horse" not in worker.log
