"""IP address arithmetic."""

import re
from ipaddress import IPv4Address, IPv6Address
from typing import Final, NamedTuple

from asyncengine.language.functions.function import AMOUNT, INTEGER, STRING_LIST, TEXT, FunctionError, builtin
from asyncengine.language.functions.shapes import string_list
from asyncengine.values.types import BOOL, STRING
from asyncengine.values.value import Number, Value

# Leading zeros are allowed, and never mean octal.
_OCTETS: Final = re.compile(r"\.".join([r"0*([0-9]{1,3})"] * 4))
_LENGTH: Final = re.compile(r"0*([0-9]{1,3})")
_SURPLUS_ZEROS: Final = re.compile(r"(?<![^:.])0+(?=[0-9a-fA-F])")


class _Network(NamedTuple):
    first: int
    length: int
    bits: int

    @property
    def size(self) -> int:
        return 1 << (self.bits - self.length)

    @property
    def is_v4(self) -> bool:
        """An IPv4 address mapped into IPv6 counts as IPv4."""
        return self.bits == 32 or self.first >> 32 == 0xFFFF

    def address(self) -> str:
        return str(IPv4Address(self.first & 0xFFFFFFFF) if self.is_v4 else IPv6Address(self.first))

    def __str__(self) -> str:
        return f"{self.address()}/{self.length - (self.bits - 32 if self.is_v4 else 0)}"


def _parse_address(text: str) -> _Network | None:
    if match := _OCTETS.fullmatch(text):
        octets = [int(octet) for octet in match.groups()]
        return _Network(int.from_bytes(octets), 32, 32) if max(octets) < 256 else None
    try:
        return None if "%" in text else _Network(int(IPv6Address(_SURPLUS_ZEROS.sub("", text))), 128, 128)
    except ValueError:
        return None


def _parse_network(text: str, argument: int = 0) -> _Network:
    address_text, _, length_text = text.partition("/")
    address, length = _parse_address(address_text), _LENGTH.fullmatch(length_text)
    if address is None or length is None or int(length[1]) > address.bits:
        raise FunctionError("this is not an address prefix in CIDR notation", argument, detail=f'"{text}"')
    host_bits = address.bits - int(length[1])
    return _Network(address.first >> host_bits << host_bits, int(length[1]), address.bits)


def _whole(amount: Number, argument: int) -> int:
    if not isinstance(amount, int):
        raise FunctionError("a whole number is required", argument)
    return amount


def _extended(network: _Network, new_bits: int) -> _Network:
    if not 0 <= network.length + new_bits <= network.bits:
        detail = f"/{network.length} and {new_bits} more bits is not from /0 to /{network.bits}"
        raise FunctionError("the new bits do not fit in an address", detail=detail)
    return network._replace(length=network.length + new_bits)


@builtin(TEXT, AMOUNT, returns=STRING)
def cidrhost(prefix: str, host: Number) -> str:
    network, position = _parse_network(prefix), _whole(host, 1)
    if not -network.size <= position < network.size:
        raise FunctionError("the prefix has no host with this number", 1)
    return network._replace(first=network.first + position % network.size).address()


@builtin(TEXT, returns=STRING)
def cidrnetmask(prefix: str) -> str:
    network = _parse_network(prefix)
    if network.bits != 32:
        raise FunctionError("only an IPv4 prefix has a netmask", 0)
    return str(IPv4Address(2**32 - network.size))


@builtin(TEXT, INTEGER, AMOUNT, returns=STRING)
def cidrsubnet(prefix: str, new_bits: int, subnet: Number) -> str:
    network, position = _extended(_parse_network(prefix), new_bits), _whole(subnet, 2)
    if not 0 <= position < 1 << max(new_bits, 0):
        raise FunctionError("the new bits leave no room for a subnet with this number", 2)
    return str(network._replace(first=network.first + position * network.size))


@builtin(TEXT, variadic=INTEGER, returns=STRING_LIST)
def cidrsubnets(prefix: str, *extensions: int) -> Value:
    network = _parse_network(prefix)
    subnets = []
    free = network.first
    for argument, new_bits in enumerate(extensions, 1):
        if not 1 <= new_bits <= 32:
            raise FunctionError("a subnet must add from 1 to 32 bits", argument)
        subnet = _extended(network, new_bits)
        first = free + -free % subnet.size
        free = first + subnet.size
        if free > network.first + network.size:
            raise FunctionError("the prefix has no room left for this subnet", argument)
        subnets.append(str(subnet._replace(first=first)))
    return string_list(subnets)


@builtin(TEXT, TEXT, returns=BOOL, nullable=True)
def cidrcontains(prefix: str, candidate: str) -> bool:
    outer, inner = _parse_network(prefix), _parse_address(candidate) or _parse_network(candidate, 1)
    if outer.is_v4 != inner.is_v4:
        raise FunctionError("one argument is IPv4 and the other IPv6")
    offset = inner.first % 2**32 - outer.first % 2**32 if outer.is_v4 else inner.first - outer.first
    return 0 <= offset <= outer.size - inner.size
