import base64
import json
import logging
import ssl
import threading
import time
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from ipaddress import ip_address

import pytest
from confluent_kafka import admin as kafka_admin
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from kafka import KafkaProducer
from kafka.net.sasl import get_sasl_mechanism

from mccmon.base.errors import BadInput, Failure, Unavailable
from mccmon.settings.kafka import KafkaSettings
from mccmon.sources.batch import Progress
from mccmon.sources.kafka.options import client_options
from tests.parts.kafka import Broker, require_kafka
from tests.parts.ports import free_port
from tests.sources.kafka.watch import Watch

PASSWORD = "correct horse"
MODULES = "org.apache.kafka.common.security"
LISTENERS = {"TLS": "SSL", "MUTUAL": "SSL", "LOGIN": "SASL_SSL", "CLEAR": "SASL_PLAINTEXT"}
PLAIN_USERS = f'{MODULES}.plain.PlainLoginModule required user_alice="{PASSWORD}" user_guest="{PASSWORD}";'


def certify(folder, name, issuer=None, password=None):
    """Write NAME.pem, NAME.key and NAME.both. Without an issuer it is an authority."""
    key, subject = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={name}")
    issuer_key, issuer_name = issuer or (key, subject)
    now, day = datetime.now(UTC), timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(issuer_name, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - day)
        .not_valid_after(now + day)
        .add_extension(x509.BasicConstraints(ca=not issuer, path_length=None), critical=True)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False)
        .sign(issuer_key, hashes.SHA256())
        .public_bytes(serialization.Encoding.PEM)
    )
    lock = (
        serialization.BestAvailableEncryption(password.encode()) if password else serialization.NoEncryption()
    )
    secret = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, lock)
    for suffix, content in {"pem": certificate, "key": secret, "both": secret + certificate}.items():
        (folder / f"{name}.{suffix}").write_bytes(content)
    return key, subject


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    authority = certify(folder, "ca")
    certify(folder, "broker", authority)
    certify(folder, "alice", authority, PASSWORD)
    certify(folder, "stranger")
    return folder


@pytest.fixture(scope="module")
def secured(keys):
    """Its topic `events` holds one record. Alice may do anything, and the guest nothing."""
    require_kafka()
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": keys / "broker.both",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": keys / "ca.pem",
        "listener.name.mutual.ssl.client.auth": "required",
        "listener.name.login.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.login.plain.sasl.jaas.config": PLAIN_USERS,
        "listener.name.login.scram-sha-256.sasl.jaas.config": f"{MODULES}.scram.ScramLoginModule required;",
        "listener.name.login.scram-sha-512.sasl.jaas.config": f"{MODULES}.scram.ScramLoginModule required;",
        "listener.name.login.oauthbearer.sasl.jaas.config": (
            f'{MODULES}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";'
        ),
        "listener.name.clear.sasl.enabled.mechanisms": "PLAIN",
        "listener.name.clear.plain.sasl.jaas.config": PLAIN_USERS,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:alice;User:CN=alice",
    }
    with Broker(properties, listeners=LISTENERS) as running:
        for mechanism in ("SCRAM_SHA_256", "SCRAM_SHA_512"):
            set_password(running, PASSWORD, mechanism)
        running.produce(running.create_topic("events"), ["hello"])
        yield running


def set_password(broker, password, mechanism):
    credential = kafka_admin.ScramCredentialInfo(kafka_admin.ScramMechanism[mechanism], 4096)
    change = kafka_admin.UserScramCredentialUpsertion("alice", credential, password.encode())
    broker.admin.alter_user_scram_credentials([change])["alice"].result()


def let_the_guest_read(broker, kind, name):
    binding = kafka_admin.AclBinding(kind, name, "LITERAL", "User:guest", "*", "READ", "ALLOW")
    broker.admin.create_acls([binding])[binding].result()


def login(secured, keys, **sasl):
    return Watch(secured.addresses["LOGIN"], "events", tls={"ca_file": keys / "ca.pem"}, sasl=sasl)


def reads(watch):
    with watch:
        return watch.until_live().values == ["hello"]


def refusal(watch):
    with watch, pytest.raises(Failure) as raised:
        watch.until_live()
    return str(raised.value)


def token(lifetime=3600):
    parts = [
        {"alg": "none"},
        {"sub": "alice", "iat": int(time.time()) - 99, "exp": int(time.time()) + lifetime},
    ]
    return "".join(
        base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts
    )


def test_tls_carries_large_fetches(secured, keys):
    topic, values = secured.create_topic(), [f"{number:01000}" for number in range(6000)]
    secured.produce(topic, values)
    with Watch(secured.addresses["TLS"], topic, tls={"ca_file": keys / "ca.pem"}) as watch:
        assert watch.until_live().values == values


def test_a_broker_signed_by_another_authority_is_refused(secured, keys):
    for settings in ({"tls": {"ca_file": keys / "stranger.pem"}}, {"security_protocol": "ssl"}):
        assert "its certificate is not trusted" in refusal(
            Watch(secured.addresses["TLS"], "events", **settings)
        )


def test_a_broker_under_a_name_that_it_does_not_hold_is_refused_unless_that_is_allowed(secured, keys):
    address, tls = secured.addresses["TLS"].replace("127.0.0.1", "localhost"), {"ca_file": keys / "ca.pem"}
    assert "Hostname mismatch" in refusal(Watch(address, "events", tls=tls))
    assert reads(Watch(address, "events", tls=tls | {"check_hostname": False}))


def test_mutual_tls_with_an_encrypted_key(secured, keys):
    tls = {"ca_file": keys / "ca.pem", "cert_file": keys / "alice.pem", "key_file": keys / "alice.key"}
    assert reads(Watch(secured.addresses["MUTUAL"], "events", tls=tls | {"key_password": PASSWORD}))
    with pytest.raises(BadInput, match="needs the right `key_password`"):
        Watch(secured.addresses["MUTUAL"], "events", tls=tls)


@pytest.mark.parametrize("own", [None, "stranger.both"])
def test_mutual_tls_without_a_trusted_certificate_says_so(secured, keys, own):
    tls = {"ca_file": keys / "ca.pem", "cert_file": own and keys / own}
    assert "refuses mccmon's certificate" in refusal(Watch(secured.addresses["MUTUAL"], "events", tls=tls))


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_a_password_logs_in_and_a_wrong_one_says_so_and_neither_is_logged(secured, keys, mechanism, caplog):
    caplog.set_level(logging.DEBUG)
    assert reads(login(secured, keys, mechanism=mechanism, username="alice", password=PASSWORD))
    message = refusal(login(secured, keys, mechanism=mechanism, username="alice", password="wrong horse"))
    assert 'refuses the password of "alice"' in message
    assert "horse" not in message
    assert not caplog.records


def test_a_password_file_may_have_a_byte_order_mark_and_a_line_end(secured, keys, tmp_path):
    (tmp_path / "password").write_bytes(f"\ufeff{PASSWORD}\r\n".encode())
    assert reads(
        login(secured, keys, mechanism="plain", username="alice", password_file=tmp_path / "password")
    )


def test_a_password_that_stops_working_is_a_problem_until_its_file_is_replaced(secured, keys, tmp_path):
    file = tmp_path / "password"
    file.write_text(PASSWORD)
    with login(secured, keys, mechanism="SCRAM-SHA-512", username="alice", password_file=file) as watch:
        watch.until_live()
        set_password(secured, "rotated", "SCRAM_SHA_512")
        try:
            secured.stop()
            secured.start()
            watch.until_problem("refuses the password")
            file.write_text("rotated")
            assert watch.until_live().values == ["hello"]
        finally:
            set_password(secured, PASSWORD, "SCRAM_SHA_512")


def test_a_token_from_a_file_logs_in_unless_it_has_expired(secured, keys, tmp_path):
    file = tmp_path / "token"
    file.write_text(token(-10))
    assert "refuses the OAUTHBEARER" in refusal(
        login(secured, keys, mechanism="OAUTHBEARER", token_file=file)
    )
    file.write_text(token())
    assert reads(login(secured, keys, mechanism="OAUTHBEARER", token_file=file))


@pytest.fixture
def token_url(keys):
    class Issuer(BaseHTTPRequestHandler):
        def do_POST(self):
            form = self.rfile.read(int(self.headers["Content-Length"]))
            known = self.headers["Authorization"] == f"Basic {base64.b64encode(b'app:secret').decode()}"
            self.send_response(200 if known and form == b"grant_type=client_credentials&scope=kafka" else 401)
            self.end_headers()
            self.wfile.write(json.dumps({"access_token": token(), "expires_in": 3600}).encode())

    with HTTPServer(("127.0.0.1", 0), Issuer) as server:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(keys / "broker.both")
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield f"https://127.0.0.1:{server.server_port}/token"
        server.shutdown()


def test_tokens_come_from_the_client_credentials_grant(secured, keys, token_url, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    sasl = {"mechanism": "OAUTHBEARER", "token_url": token_url, "client_id": "app", "scope": "kafka"}
    sasl["token_ca_file"] = keys / "ca.pem"
    assert reads(login(secured, keys, **sasl, client_secret="secret"))
    assert "token_url refused the login" in refusal(login(secured, keys, **sasl, client_secret="wrong"))
    sasl["token_url"] = f"http://127.0.0.1:{free_port()}/token"
    with login(secured, keys, **sasl, client_secret="secret") as watch:
        watch.until_problem("token_url gave no token")


def test_the_token_server_is_trusted_only_by_its_own_authority(keys, token_url, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    sasl = {"mechanism": "OAUTHBEARER", "token_url": token_url, "client_id": "app", "client_secret": "secret"}

    def ask(authority):
        settings = KafkaSettings(sasl=sasl | {"scope": "kafka", "token_ca_file": authority})
        return client_options(settings)["sasl_oauth_token_provider"].token()

    assert ask(keys / "ca.pem").count(".") == 2
    for authority in (None, keys / "stranger.pem"):
        with pytest.raises(Unavailable, match="token_ca_file"):
            ask(authority)
    with pytest.raises(BadInput, match=r"kafka\.sasl\.token_ca_file: cannot load"):
        ask(keys / "none.pem")


def test_aws_msk_iam_signs_with_the_credentials_in_the_environment(secured, keys, tmp_path, monkeypatch):
    """Only AWS can check the signature. Apache Kafka shows that the mechanism is asked for."""
    for name, value in {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": tmp_path / "none",
        "AWS_SHARED_CREDENTIALS_FILE": tmp_path / "none",
        "AWS_ACCESS_KEY_ID": "MADEUP",
        "AWS_SECRET_ACCESS_KEY": "made up",
        "AWS_DEFAULT_REGION": "eu-west-1",
    }.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    settings = KafkaSettings(bootstrap_servers=secured.addresses["LOGIN"], sasl={"mechanism": "AWS_MSK_IAM"})
    options = client_options(settings)
    signed = json.loads(get_sasl_mechanism(options["sasl_mechanism"])(host="broker", **options).auth_bytes())
    assert signed["x-amz-credential"].startswith("MADEUP/")
    assert signed["x-amz-credential"].endswith("/eu-west-1/kafka-cluster/aws4_request")
    assert "does not offer AWS_MSK_IAM" in refusal(login(secured, keys, mechanism="AWS_MSK_IAM"))


@pytest.mark.parametrize(
    ("listener", "settings", "words"),
    [
        ("TLS", {}, "needs `kafka.tls`"),
        ("CLEAR", {}, "takes security_protocol PLAINTEXT"),
        ("PLAINTEXT", {"security_protocol": "SSL"}, "takes security_protocol SSL"),
    ],
)
def test_a_port_of_another_protocol_is_named(secured, listener, settings, words):
    with Watch(secured.addresses[listener], "events", **settings) as watch:
        watch.until_problem(words)


def test_read_on_the_topic_and_on_the_group_is_all_the_permission_it_needs(secured):
    sasl = {"mechanism": "PLAIN", "username": "guest", "password": PASSWORD}
    with Watch(secured.addresses["CLEAR"], "events", security_protocol="SASL_PLAINTEXT", sasl=sasl) as watch:
        watch.until_problem('may not read the topic "events"')
        assert watch.batch.progress is Progress.BLOCKED
        let_the_guest_read(secured, "GROUP", "mccmon-test")
        let_the_guest_read(secured, "TOPIC", "events")
        assert watch.until_live().values == ["hello"]
        watch.reader.checkpointed(watch.positions)
        watch.until(lambda: secured.committed("mccmon-test") == {("events", 0): 1})


def test_the_same_options_serve_a_stock_producer(secured, keys):
    sasl = {"mechanism": "PLAIN", "username": "alice", "password": PASSWORD}
    settings = KafkaSettings(
        bootstrap_servers=secured.addresses["LOGIN"], tls={"ca_file": keys / "ca.pem"}, sasl=sasl
    )
    producer = KafkaProducer(**client_options(settings))
    assert producer.send(secured.create_topic(), b"a").get(30).offset == 0
    producer.close()
