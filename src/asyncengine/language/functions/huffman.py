"""Writes the blocks of a DEFLATE stream (RFC 1951), each in the smallest of the three forms."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, groupby
from typing import Final

# A literal byte and 0, or a match's length and distance.
Token = tuple[int, int]
# A symbol, then the value and the width of the extra bits that follow it.
_Coded = tuple[int, int, int]

_END_OF_BLOCK: Final = 256
_MAX_STORED: Final = 65535
_LENGTH_WIDTHS: Final = tuple(max(0, code // 4 - 1) for code in range(28))
_DISTANCE_WIDTHS: Final = tuple(max(0, code // 2 - 1) for code in range(30))
_LENGTH_BASES: Final = tuple(accumulate((1 << width for width in _LENGTH_WIDTHS), initial=3))
_DISTANCE_BASES: Final = tuple(accumulate((1 << width for width in _DISTANCE_WIDTHS), initial=1))
_FIXED_LITERALS: Final = (8,) * 144 + (9,) * 112 + (7,) * 24 + (8,) * 8
_FIXED_DISTANCES: Final = (5,) * 30
_HEADER_ORDER: Final = (16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15)


class BlockWriter:
    def __init__(self) -> None:
        self.output = bytearray()
        self._pending = ""  # bits, first to last, that do not fill a byte yet

    def stored(self, data: bytes, *, final: bool = False) -> None:
        self._write(_bits(final, 3))
        self._write("0" * (-len(self._pending) % 8))
        self._write(_bits(len(data), 16) + _bits(len(data) ^ 0xFFFF, 16))
        self.output += data

    def block(self, tokens: Sequence[Token], original: bytes | None) -> None:
        """`original` is the bytes that the tokens stand for, if they may be stored as they are."""
        literals = [_length_code(size) if distance else (size, 0, 0) for size, distance in tokens]
        literals.append((_END_OF_BLOCK, 0, 0))
        distances = [
            _ranged(distance, _DISTANCE_BASES, _DISTANCE_WIDTHS) for _, distance in tokens if distance
        ]
        # The distance table may not be empty, and its stand-in counts when sizes are compared.
        counted = distances or [(0, 0, 0)]
        own = (_code_lengths(literals, 15), _code_lengths(counted, 15))
        forms = [("010", (_FIXED_LITERALS, _FIXED_DISTANCES)), ("001" + _header(*own), own)]
        sizes = [len(head) + _size(literals, one) + _size(counted, two) for head, (one, two) in forms]
        if original is not None and len(original) <= _MAX_STORED and (len(original) + 5) * 8 < min(sizes):
            self.stored(original)
            return
        head, (literal_lengths, distance_lengths) = forms[sizes.index(min(sizes))]
        first, second = _encoded(literals, literal_lengths), _encoded(distances, distance_lengths)
        body = [next(first) + (next(second) if distance else "") for _, distance in tokens]
        self._write(head + "".join(body) + next(first))

    def _write(self, bits: str) -> None:
        bits = self._pending + bits
        count = len(bits) // 8
        self.output += int("0" + bits[: count * 8][::-1], 2).to_bytes(count, "little")
        self._pending = bits[count * 8 :]


def _bits(amount: int, width: int) -> str:
    return f"{amount:0{width}b}"[::-1] if width else ""


def _ranged(amount: int, bases: Sequence[int], widths: Sequence[int], first_symbol: int = 0) -> _Coded:
    code = bisect_right(bases, amount) - 1
    return first_symbol + code, amount - bases[code], widths[code]


def _length_code(length: int) -> _Coded:
    return (285, 0, 0) if length == 258 else _ranged(length, _LENGTH_BASES, _LENGTH_WIDTHS, 257)


def _size(items: Iterable[_Coded], lengths: Sequence[int]) -> int:
    return sum(lengths[symbol] + width for symbol, _, width in items)


def _code_lengths(items: Iterable[_Coded], limit: int) -> tuple[int, ...]:
    counts = Counter(symbol for symbol, _, _ in items)
    lengths = dict.fromkeys(counts, 1) if len(counts) <= 2 else _package_merge(counts, limit)
    return tuple(lengths.get(symbol, 0) for symbol in range(max(counts) + 1))


def _package_merge(counts: Mapping[int, int], limit: int) -> Mapping[int, int]:
    """The best code lengths within the limit. On equal weights a package goes before a single symbol."""
    singles: list[tuple[int, tuple[int, ...]]]
    singles = sorted((count, (symbol,)) for symbol, count in counts.items())
    row = singles
    for _ in range(min(limit, len(singles) - 1) - 1):
        packages = [(a[0] + b[0], a[1] + b[1]) for a, b in zip(row[::2], row[1::2], strict=False)]
        row = sorted(packages + singles, key=lambda entry: entry[0])
    return Counter(symbol for _, symbols in row[: 2 * len(singles) - 2] for symbol in symbols)


def _encoded(items: Iterable[_Coded], lengths: Sequence[int]) -> Iterator[str]:
    codes = {}
    code = previous = 0
    for length, symbol in sorted((length, symbol) for symbol, length in enumerate(lengths) if length):
        code <<= length - previous
        codes[symbol] = f"{code:0{length}b}"
        code, previous = code + 1, length
    return (codes[symbol] + _bits(extra, width) for symbol, extra, width in items)


def _runs(lengths: Sequence[int]) -> Iterator[_Coded]:
    for length, run in groupby(lengths):
        left = len(list(run))
        if length:
            yield length, 0, 0
            left -= 1
        while left >= 3:
            taken = min(left, 6 if length else 138)
            yield (16, taken - 3, 2) if length else (18, taken - 11, 7) if taken > 10 else (17, taken - 3, 3)
            left -= taken
        yield from [(length, 0, 0)] * left


def _header(literal_lengths: tuple[int, ...], distance_lengths: tuple[int, ...]) -> str:
    runs = list(_runs(literal_lengths + distance_lengths))
    lengths = _code_lengths(runs, 7)
    listed = [lengths[symbol] if symbol < len(lengths) else 0 for symbol in _HEADER_ORDER]
    while len(listed) > 4 and not listed[-1]:
        listed.pop()
    sizes = _bits(len(literal_lengths) - 257, 5) + _bits(len(distance_lengths) - 1, 5)
    table = _bits(len(listed) - 4, 4) + "".join(_bits(length, 3) for length in listed)
    return sizes + table + "".join(_encoded(runs, lengths))
