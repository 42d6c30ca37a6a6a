import base64
import uuid
from datetime import UTC, datetime

import bcrypt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat

from asyncengine.language.functions.function import FunctionError
from tests.support.functions import call, call_for_value


@pytest.fixture(scope="module")
def key():
    return rsa.generate_private_key(65537, 2048)


def pem(key, form=PrivateFormat.PKCS8, password=None):
    protection = serialization.BestAvailableEncryption(password) if password else serialization.NoEncryption()
    return key.private_bytes(Encoding.PEM, form, protection).decode()


def encrypted(key, text):
    return base64.b64encode(key.public_key().encrypt(text.encode(), padding.PKCS1v15())).decode()


@pytest.mark.parametrize(
    "form", [PrivateFormat.TraditionalOpenSSL, PrivateFormat.PKCS8, PrivateFormat.OpenSSH]
)
@pytest.mark.parametrize("text", ["", "pässword\0!"])
def test_rsadecrypt_reads_each_key_form(key, form, text):
    assert call("rsadecrypt", encrypted(key, text), pem(key, form)) == text


def test_rsadecrypt_refuses_the_wrong_key_instead_of_returning_noise(key):
    ciphertext = encrypted(rsa.generate_private_key(65537, 2048), "message")
    with pytest.raises(FunctionError, match="not encrypted for this key"):
        call("rsadecrypt", ciphertext, pem(key))


def test_rsadecrypt_refuses_unusable_keys(key):
    with pytest.raises(FunctionError, match="unencrypted"):
        call("rsadecrypt", encrypted(key, "a"), pem(key, password=b"locked"))
    with pytest.raises(FunctionError, match="not an RSA key"):
        call("rsadecrypt", encrypted(key, "a"), pem(ec.generate_private_key(ec.SECP256R1())))


@pytest.mark.parametrize(("cost", "prefix"), [((4,), "$2a$04$"), ((), "$2a$10$"), ((3,), "$2a$10$")])
def test_bcrypt_hashes_at_the_given_cost(cost, prefix):
    hashed = call("bcrypt", "pässword", *cost)
    assert hashed.startswith(prefix)
    assert bcrypt.checkpw("pässword".encode(), hashed.encode())


@pytest.mark.parametrize("arguments", [("x" * 73, 4), ("x", 4, 4)])
def test_bcrypt_refuses_what_it_would_have_to_ignore(arguments):
    with pytest.raises(FunctionError):
        call("bcrypt", *arguments)


def test_uuid_is_new_each_time():
    first, second = call("uuid"), call("uuid")
    assert first != second
    assert str(uuid.UUID(first)) == first


def test_timestamp_is_now_in_utc():
    before = datetime.now(UTC).replace(microsecond=0)
    stamp = call("timestamp")
    assert stamp.endswith("Z")
    assert before <= datetime.fromisoformat(stamp) <= datetime.now(UTC)


def test_plantimestamp_is_unknown_until_there_is_a_plan():
    assert not call_for_value("plantimestamp").is_known
    assert (
        call("plantimestamp", pure_only=True, plan_timestamp="2030-01-01T00:00:00Z") == "2030-01-01T00:00:00Z"
    )
