import decimal
import random

import pytest

from asyncengine.values.numbers import (
    add,
    divide,
    format_number,
    modulo,
    multiply,
    negate,
    parse_number,
    subtract,
)


def test_results_read_back_unchanged():
    rng = random.Random(1)
    for _ in range(200):
        a, b = (parse_number(f"{rng.randint(1, 9999)}e{rng.randint(-200, 200)}") for _ in range(2))
        for operation in (add, subtract, multiply, divide, modulo):
            result = operation(a, b)
            assert parse_number(format_number(result)) == result
            assert isinstance(result, int) == (result == int(result))


def test_the_threads_decimal_context_is_of_no_account():
    third = divide(1, 3)
    with decimal.localcontext(prec=2, traps=[decimal.Inexact, decimal.Rounded, decimal.FloatOperation]):
        assert divide(1, 3) == third
        assert format_number(negate(third)) == "-" + format_number(third)
        assert multiply(parse_number("19.99"), 100) == 1999


@pytest.mark.parametrize(
    "text", ["1e999999999", "1e-999999999", "1e4001", "1p99999", "9" * 100_000], ids=range(5)
)
def test_huge_numbers_are_refused(text):
    with pytest.raises(ValueError, match="outside the supported range"):
        parse_number(text)


def test_arithmetic_cannot_outgrow_the_range():
    large = parse_number("1e4000")
    assert len(format_number(large)) == 4001
    with pytest.raises(ValueError, match="outside the supported range"):
        multiply(large, large)
    with pytest.raises(ValueError, match="outside the supported range"):
        divide(divide(1, large), large)
