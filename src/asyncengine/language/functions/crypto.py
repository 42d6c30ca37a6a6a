"""Hashes, UUIDs and decryption."""

import hashlib
import re
import secrets
import uuid
from typing import Final

from asyncengine.language.blocking import about_to_block
from asyncengine.language.functions.encodings import from_base64, to_base64
from asyncengine.language.functions.function import (
    INTEGER,
    TEXT,
    Function,
    FunctionError,
    LimitError,
    builtin,
)
from asyncengine.language.scope import FunctionContext
from asyncengine.values.types import STRING
from asyncengine.values.value import Value, unknown

# Each step doubles the work: 16 takes seconds, and bcrypt's own maximum, 31, takes days.
MAX_BCRYPT_COST: Final = 16
_DEFAULT_BCRYPT_COST: Final = 10
_NAMESPACES: Final = {
    "dns": uuid.NAMESPACE_DNS,
    "url": uuid.NAMESPACE_URL,
    "oid": uuid.NAMESPACE_OID,
    "x500": uuid.NAMESPACE_X500,
}
_HYPHENATED: Final = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_UUID: Final = re.compile(rf"(?:urn:uuid:)?({_HYPHENATED})|.({_HYPHENATED}).|([0-9a-f]{{32}})", re.IGNORECASE)


def _hasher(algorithm: str, *, base64: bool = False) -> Function:
    def digest(text: str) -> str:
        data = hashlib.new(algorithm, text.encode(), usedforsecurity=False).digest()
        return to_base64(data) if base64 else data.hex()

    return builtin(TEXT, returns=STRING)(digest)


md5 = _hasher("md5")
sha1 = _hasher("sha1")
sha256 = _hasher("sha256")
sha512 = _hasher("sha512")
base64sha256 = _hasher("sha256", base64=True)
base64sha512 = _hasher("sha512", base64=True)


@builtin(returns=STRING, contextual=True)
def uuid_(context: FunctionContext) -> Value | str:
    return unknown(STRING) if context.pure_only else str(uuid.UUID(bytes=secrets.token_bytes(16), version=4))


@builtin(TEXT, TEXT, returns=STRING)
def uuidv5(namespace: str, name: str) -> str:
    if namespace in _NAMESPACES:
        return str(uuid.uuid5(_NAMESPACES[namespace], name))
    if match := _UUID.fullmatch(namespace):
        return str(uuid.uuid5(uuid.UUID(match[1] or match[2] or match[3]), name))
    raise FunctionError("the namespace must be dns, url, oid, x500 or a UUID", 0)


@builtin(TEXT, variadic=INTEGER, returns=STRING, contextual=True)
def bcrypt_(context: FunctionContext, text: str, *costs: int) -> Value | str:
    if context.pure_only:
        return unknown(STRING)
    if len(costs) > 1:
        raise FunctionError(f"the function takes 1 or 2 arguments, but was given {len(costs) + 1}")
    cost = costs[0] if costs and costs[0] >= 4 else _DEFAULT_BCRYPT_COST
    if cost > MAX_BCRYPT_COST:
        raise LimitError(f"the cost is past the limit of {MAX_BCRYPT_COST}", 1)
    if len(text.encode()) > 72:
        raise FunctionError("bcrypt takes at most 72 bytes", 0)
    about_to_block()
    import bcrypt

    return bcrypt.hashpw(text.encode(), bcrypt.gensalt(cost, prefix=b"2a")).decode()


@builtin(TEXT, TEXT, returns=STRING)
def rsadecrypt(ciphertext: str, key_text: str) -> str:
    about_to_block()
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric import rsa
    from cryptography.hazmat.primitives.serialization import load_pem_private_key, load_ssh_private_key

    data = from_base64(ciphertext)
    load = load_ssh_private_key if "BEGIN OPENSSH PRIVATE KEY" in key_text else load_pem_private_key
    try:
        key = load(key_text.encode(), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise FunctionError("an unencrypted private key, in PEM or OpenSSH form, is required", 1) from None
    if not isinstance(key, rsa.RSAPrivateKey):
        raise FunctionError("the key is not an RSA key", 1)
    # OpenSSL answers a wrong key with random bytes instead of an error, and those would pass for the
    # secret. Its reason, a padding oracle, needs a remote party; so the padding is checked here.
    private = key.private_numbers()
    modulus, size = private.public_numbers.n, (key.key_size + 7) // 8
    block = pow(int.from_bytes(data), private.d, modulus).to_bytes(size)
    padding, separator, message = block[2:].partition(b"\0")
    if int.from_bytes(data) >= modulus or block[:2] != b"\0\2" or len(padding) < 8 or not separator:
        raise FunctionError("the ciphertext was not encrypted for this key", 0)
    return message.decode(errors="replace")
