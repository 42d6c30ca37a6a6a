import traceback

import pytest

from asyncengine.language.functions import registry
from asyncengine.language.functions.function import FunctionError
from asyncengine.values.python import from_python
from asyncengine.values.types import STRING
from asyncengine.values.value import EPHEMERAL, SENSITIVE, null, object_of, string, tuple_of
from tests.support.functions import call, call_for_value

WORD = "hunter2"
SECRETS = [WORD, f"({WORD}", f"/({WORD}/", f"*{WORD}", f"!{WORD} a", f"${{{WORD}}}", [WORD], {WORD: [None]}]
FILLERS = ["a", 2, {}, ["a"], "10.0.0.0/8", "2030-01-01T00:00:00Z"]


def calls_with(secret, function):
    count = len(function.parameters) + bool(function.variadic)
    for position in range(count):
        for filler in FILLERS:
            yield [secret if each == position else filler for each in range(count)]


@pytest.mark.parametrize("mark", [SENSITIVE, EPHEMERAL])
def test_no_function_lets_a_secret_into_an_error_or_an_unmarked_result(mark, tmp_path):
    failures = 0
    for name in set(registry.names()) - {"nonsensitive"}:
        for secret in SECRETS:
            for arguments in calls_with(from_python(secret).marked(mark), registry.lookup(name)):
                try:
                    shown = repr(call_for_value(name, *arguments, directory=tmp_path, pure_only=True))
                except FunctionError as error:
                    failures += 1
                    shown = "".join(traceback.format_exception_only(error)) + repr(error.__context__)
                assert WORD not in shown, name
    assert failures > 1000


@pytest.mark.parametrize(
    "template", ["${file(a)}", "${{}[a]}", "${cidrhost(a, 1)}", "${templatestring(a, 1)}"]
)
def test_a_template_does_not_quote_a_secret_variable(template, tmp_path):
    (tmp_path / "t").write_text(template)
    variables = object_of({"a": string(WORD).marked(SENSITIVE)})
    for name, source in (("templatefile", "t"), ("templatestring", template)):
        with pytest.raises(FunctionError, match="line 1") as caught:
            call(name, source, variables, directory=tmp_path)
        assert WORD not in str(caught.value)


def test_an_argument_that_is_no_secret_is_quoted_beside_one_that_is():
    with pytest.raises(FunctionError, match='"missing"') as caught:
        call("lookup", from_python({"a": WORD}).marked(SENSITIVE), "missing")
    assert caught.value.argument == 1


def test_ephemeralasnull_removes_only_the_ephemeral_parts():
    kept = string("kept").marked(SENSITIVE)
    value = object_of({"a": tuple_of([string("gone").marked(EPHEMERAL), kept])})
    assert call_for_value("ephemeralasnull", value) == object_of({"a": tuple_of([null(STRING), kept])})


def test_nonsensitive_leaves_a_value_ephemeral():
    assert call_for_value("nonsensitive", string("a").marked(SENSITIVE | EPHEMERAL)).marks == EPHEMERAL
