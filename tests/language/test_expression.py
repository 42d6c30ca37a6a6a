import pytest

from asyncengine.diagnostics import SourceFile
from asyncengine.errors import ConfigurationError
from asyncengine.language.expression import as_reference, compile_expression, compile_template, constant
from asyncengine.language.scope import EvaluationError
from asyncengine.syntax.api import parse_file
from asyncengine.syntax.nodes import Binary, Unary
from asyncengine.values.python import from_python, to_python
from asyncengine.values.types import TupleType
from asyncengine.values.value import EPHEMERAL, SENSITIVE, Key, Value, number, string
from tests.support.values import VariableScope, evaluate, parse


def test_references_are_listed_with_their_static_steps():
    text = '[var.a.b["k"][0][local.i].c, data.t.n.id, resource.t.n, t.m[*].id, '
    text += "module.net, self.id, tofu.workspace]"
    references = compile_expression(parse(text)).references
    assert [(str(each), each.steps) for each in references] == [
        ("var.a", ("b", "k", 0)),
        ("local.i", ()),
        ("data.t.n", ("id",)),
        ("t.n", ()),
        ("t.m", ()),
        ("module.net", ()),
        ("self", ("id",)),
        ("terraform.workspace", ()),
    ]
    assert [type(step) for step in references[0].steps] == [str, Key, int]


def test_bound_names_are_references_only_outside_their_scope():
    expression = compile_expression(parse("[[for x in x.a : [x.b, rule.value]], x.c]"), bound=["rule"])
    assert [str(each) for each in expression.references] == ["x.a", "x.c"]


def test_bindings_are_left_as_they_were():
    bindings = {"x": number(1)}
    expression = compile_expression(parse("[[for x in [5] : x], x]"), bindings)
    assert to_python(expression.evaluate(VariableScope(), bindings)) == [[5], 1]
    assert bindings == {"x": number(1)}


@pytest.mark.parametrize(
    "text",
    ["var", 'var["a"]', "count.foo", "data.x", "thing", "try(each.nope, 1)", "lazy.a", "provider::p()"],
)
def test_malformed_references_are_refused_when_compiled(text):
    with pytest.raises(ConfigurationError, match=r"main\.tf:1: Invalid"):
        compile_expression(parse(text))


def test_only_a_static_traversal_is_a_reference():
    assert as_reference(parse("a.b[0].c")).steps == (0, "c")
    assert [as_reference(parse(text)) for text in ("a.b[var.i]", "a.b[*]", '"a.b"', "f(a.b)")] == [None] * 4


@pytest.mark.parametrize(
    ("text", "words"), [("[var.a]", "Variables not"), ('upper("a")', "Function calls not")]
)
def test_constants_allow_no_inputs(text, words):
    assert to_python(constant(parse("[for x in [1] : x + 1]"))) == [2]
    with pytest.raises(ConfigurationError, match=words):
        constant(parse(text))


def test_a_template_knows_only_its_own_variables():
    with pytest.raises(EvaluationError, match='Did you mean "name"'):
        compile_template(parse('true ? "" : nmae'), ["name"])


def test_json_faults_surface_when_the_expression_is_used():
    body = parse_file(SourceFile("main.tf.json", '{"bad": "${", "twice": {"k": 1, "${\\"k\\"}": 2}}'))
    with pytest.raises(ConfigurationError, match=r"main\.tf\.json:1"):
        compile_expression(body.attributes()["bad"].expression)
    with pytest.raises(EvaluationError, match="Duplicate object key"):
        constant(body.attributes()["twice"].expression)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{ name = 1 }.nmae", 'Did you mean "name"'),
        ('tomap({ name = 1 })["nmae"]', 'Did you mean "name"'),
        ('uper("a")', 'Did you mean "upper"'),
        ("path.modul", 'Did you mean "module"'),
        ("[\n  1,\n  [1][3],\n]", r"main\.tf:3.*index 3: the length is 1"),
        ("try({}.a, [][0])", r'(?s)no attribute "a".*index 0'),
        ("true ? { a = [1] } : { a = [{}] }", 'attribute "a", in element 0'),
        ("try(1e4000 * 1e4000, 0)", "outside the supported range"),
        ('"1e999999999" + 1', "outside the supported range"),
    ],
)
def test_errors_help(text, words):
    with pytest.raises(ConfigurationError, match=words):
        evaluate(text)


@pytest.mark.parametrize("mark", [SENSITIVE, EPHEMERAL])
@pytest.mark.parametrize(
    "text",
    [
        "{ a = 1 }[var.text]",
        "[1][var.amount]",
        "var.text + 1",
        "var.map.hunter",
        'var.map["hunter"]',
        "[var.map][*].hunter",
        "var.maps[*].hunter",
        "{ for x in [var.text, var.text] : x => 1 }",
        "{ for k, v in var.map : v => k }",
        "[for k, v in var.map : {}[k]]",
        "[for k, v in var.map : [for x in [k] : try(tonumber(x), file(x))]]",
        '"%{ for k, v in var.map }${{}[k]}%{ endfor }"',
        "true ? var.map : { a = [] }",
        "file(var.text)",
    ],
)
def test_errors_never_quote_a_marked_value(text, mark):
    secrets = {"hunter2": "hunter2", "x": "hunter2"}
    variables = {"text": "hunter2", "amount": 7777, "map": secrets, "maps": [secrets]}
    with pytest.raises(EvaluationError) as raised:
        evaluate(text, **{name: from_python(each).marked(mark) for name, each in variables.items()})
    assert "hunter2" not in str(raised.value).lower()
    assert "7777" not in str(raised.value)


def test_provider_functions_go_through_the_scope():
    expression = compile_expression(parse('provider::p::west::join(["a", "b"]...)'))
    assert [each[:3] for each in expression.provider_functions] == [("p", "west", "join")]
    scope = VariableScope(provider=lambda function, values: string("".join(each.data for each in values)))
    assert expression.evaluate(scope) == string("ab")


def test_try_catches_a_providers_error_but_not_the_scopes_signal():
    class CallNeeded(Exception):
        pass

    def provider(function, values):
        raise CallNeeded if function.name == "slow" else EvaluationError.of("Refused")

    scope = VariableScope(provider=provider)
    assert compile_expression(parse("try(provider::p::bad(), 1)")).evaluate(scope) == number(1)
    with pytest.raises(CallNeeded):
        compile_expression(parse("try(provider::p::slow(), 1)")).evaluate(scope)


def test_a_long_chain_of_operators_needs_no_stack():
    node = one = parse("1")
    for _ in range(4999):
        node = Binary(one.range, "+", node, one)
    assert constant(node) == number(5000)


def test_nesting_past_the_stack_is_refused():
    node = parse("1")
    for _ in range(5000):
        node = Unary(node.range, "-", node)
    with pytest.raises(ConfigurationError, match="nested too deeply"):
        compile_expression(node)


def test_indexing_looks_at_one_element_only():
    # Anything that walked this tuple or its type would trip over the holes.
    holed = Value(TupleType((None,) * 3), (None, string("a"), None), SENSITIVE, SENSITIVE)
    result = evaluate("try(var.big[9], true ? var.big[1] : null)", big=holed)
    assert result == string("a").marked(SENSITIVE)
