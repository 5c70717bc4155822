import pytest
from pydantic import ValidationError

from mccmon.base.errors import BadInput
from mccmon.settings.kafka import KafkaSettings
from mccmon.sources.kafka.options import client_options

LOGIN = {"mechanism": "PLAIN", "username": "alice", "password": "hunter2"}


@pytest.mark.parametrize("written", ["a:1,b:2", " a:1, b:2, ", "a:1 b:2", ["a:1", "b:2"]])
def test_servers_may_be_listed_in_any_usual_way(written):
    assert KafkaSettings(bootstrap_servers=written).bootstrap_servers == "a:1,b:2"


def test_a_login_is_encrypted_unless_the_settings_say_otherwise():
    assert KafkaSettings(sasl=LOGIN).protocol == "SASL_SSL"
    assert KafkaSettings(sasl=LOGIN, security_protocol="sasl_plaintext").protocol == "SASL_PLAINTEXT"
    assert "hunter2" not in repr(KafkaSettings(sasl=LOGIN))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"bootstrap_servers": ""}, "is not an address"),
        ({"bootstrap_servers": 9092}, "is not an address"),
        ({"bootstrap_servers": "kafka:99999"}, "is not an address"),
        ({"bootstrap_servers": "alice:hunter2@kafka:9092"}, "cannot hold a login"),
        ({"security_protocol": "SASL_SSL"}, "needs a login"),
        ({"security_protocol": "SSL", "sasl": LOGIN}, "would ignore `sasl`"),
        ({"security_protocol": "PLAINTEXT", "tls": {}}, "would ignore `tls`"),
        ({"tls": {"key_file": "key.pem"}}, "needs its certificate"),
        ({"sasl": {"mechanism": "SCRAM-SHA-512", "username": "alice"}}, "needs `password`"),
        ({"sasl": LOGIN | {"password_file": "password"}}, "both set"),
        ({"sasl": LOGIN | {"token": "hunter2"}}, "would not use `token`"),
        ({"sasl": {"mechanism": "OAUTHBEARER"}}, "or else `token_file`"),
        ({"security_protocol": "SASL_PLAINTEXT", "sasl": {"mechanism": "AWS_MSK_IAM"}}, "only over TLS"),
    ],
)
def test_settings_that_cannot_work_are_refused_without_showing_a_secret(settings, words):
    with pytest.raises(ValidationError, match=words) as raised:
        KafkaSettings(**settings)
    assert "hunter2" not in str(raised.value)


def test_a_file_that_cannot_be_used_is_named(tmp_path):
    (tmp_path / "store.jks").write_bytes(b"\xfe\xed\xfe\xed")
    for settings, words in [
        ({"tls": {"ca_file": tmp_path / "store.jks"}}, "store.jks.*must hold PEM"),
        ({"tls": {"cert_file": tmp_path / "absent"}}, "kafka.tls.cert_file.*No such file"),
        (
            {"sasl": {"mechanism": "OAUTHBEARER", "token_file": tmp_path / "absent"}},
            "token_file.*No such file",
        ),
        ({"sasl": {"mechanism": "OAUTHBEARER", "token_file": tmp_path / "store.jks"}}, "not UTF-8"),
    ]:
        with pytest.raises(BadInput, match=words):
            client_options(KafkaSettings(**settings))


def test_the_group_is_named_after_the_task_or_left_out():
    groups = [KafkaSettings(**each).group_of("fraud") for each in ({}, {"group": "ml.{task}"}, {"group": ""})]
    assert groups == ["mccmon-fraud", "ml.fraud", None]
