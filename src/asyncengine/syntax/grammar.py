"""Lark's LALR parser over python-hcl2's grammar, building our nodes as it reduces."""

from functools import cache
from typing import Any

from lark.exceptions import UnexpectedToken
from lark.grammar import NonTerminal, Rule, Symbol
from lark.parsers.lalr_analysis import IntParseTable, Reduce, Shift
from lark.parsers.lalr_parser_state import ParseConf, ParserState

from asyncengine.syntax.lowering import builder_for
from asyncengine.syntax.tables import STARTS, load_tables, user_cache_folder

__all__ = ["UnexpectedToken", "new_parser"]


class _Rule(Rule):
    """Known by identity, since the parser compares and looks up a rule at every reduction."""

    __slots__ = ()
    __eq__ = object.__eq__
    __hash__ = object.__hash__


def new_parser(start: str) -> Any:
    """A parser to call `feed_token` on. It takes our tokens, of which it needs only `type`."""
    return ParserState(_configurations()[start], None)  # type: ignore[arg-type]


@cache
def _configurations() -> dict[str, ParseConf[int]]:
    tables = load_tables(user_cache_folder())
    builders: dict[Any, Any] = {}
    rules: list[Rule] = []
    for origin, name, symbols in tables["rules"]:
        rule = _Rule(NonTerminal(origin), [Symbol(each) for each in symbols], len(rules))
        builders[rule] = builder_for(name, symbols)
        rules.append(rule)
    actions: dict[int, Any] = {~number: (Reduce, rule) for number, rule in enumerate(rules)}
    actions |= {state: (Shift, state) for state in range(len(tables["states"]))}
    states = {
        state: {symbol: actions[action] for symbol, action in row.items()}
        for state, row in enumerate(tables["states"])
    }
    table = IntParseTable(states, tables["starts"], tables["ends"])  # type: ignore[no-untyped-call]
    return {start: ParseConf(table, builders, start) for start in STARTS}
