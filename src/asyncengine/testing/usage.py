"""Follows values through a configuration, to learn what it expects of each resource's attributes.

This is evaluation without data. An expression gives the origins that its value may have: a `Shape`, which
notes whatever is asked of it, or a collection of other origins.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from asyncengine.addresses import Mode, ModulePath, Resource
from asyncengine.config.configuration import Configuration
from asyncengine.config.model import Repetition, ResourceBlock
from asyncengine.syntax import nodes
from asyncengine.syntax.nodes import Node
from asyncengine.values.types import BOOL, NUMBER, STRING, ListType, MapType, ObjectType, SetType, Type

# Origins multiply where a module is wired to many resources; past this many, the rest are not followed.
_MOST_ORIGINS = 200
_ARITHMETIC = ("+", "-", "*", "/", "%", "<", ">", "<=", ">=")
_GIVES_AN_ARGUMENT = ("try", "coalesce", "coalescelist", "concat", "merge", "setunion", "sensitive")
_GIVES_THE_FIRST = (
    *("tolist", "tomap", "distinct", "compact", "reverse", "slice", "sort", "values"),
    *("nonsensitive", "ephemeralasnull"),
)
_TAKES_A_LIST = ("tolist", "toset", "distinct", "compact", "reverse", "slice", "sort", "contains", "index")
_TAKES_LISTS = (
    "concat",
    "coalescelist",
    "setunion",
    "setproduct",
    "setintersection",
    "setsubtract",
    "zipmap",
)
_TAKES_MAPS = ("keys", "values", "merge", "tomap")
_TAKES_TEXT = (
    *("jsondecode", "yamldecode", "base64decode", "base64encode", "lower", "upper", "replace", "split"),
    *("trimspace", "trimprefix", "trimsuffix", "startswith", "endswith", "regex", "regexall"),
)


@dataclass(eq=False)
class Shape:
    """What has been asked of one value."""

    attributes: dict[str, "Shape"] = field(default_factory=dict)
    element: "Shape | None" = None
    least_length: int = 0
    hint: Type | None = None
    is_keyed: bool = False  # it is a for_each as it stands, so it is no list
    decoded: "Shape | None" = None  # it is JSON text, and this has been asked of its content

    def attribute(self, name: str) -> "Shape":
        return self.attributes.setdefault(name, Shape())

    def elements(self) -> "Shape":
        self.element = self.element or Shape()
        return self.element


@dataclass(frozen=True, eq=False)
class _Many:
    """A collection."""

    items: "Origins"


@dataclass(frozen=True, eq=False)
class _Record:
    fields: Mapping[str, "Origins"]


Origins = tuple[Shape | _Many | _Record, ...]
Names = Mapping[str, Origins]
_Named = tuple[ModulePath, str, str]  # a variable, local or output; or the `each` of a module call


def _joined(groups: Iterable[Origins]) -> Origins:
    return tuple(dict.fromkeys(origin for group in groups for origin in group))[:_MOST_ORIGINS]


def _shapes(origins: Origins) -> list[Shape]:
    return [origin for origin in origins if isinstance(origin, Shape)]


def _decoded(origins: Origins) -> Origins:
    for shape in _shapes(origins):
        shape.decoded = shape.decoded or Shape()
    return tuple(shape.decoded for shape in _shapes(origins) if shape.decoded)


def _attribute(origins: Origins, name: str) -> Origins:
    def of(origin: Shape | _Many | _Record) -> Origins:
        if isinstance(origin, Shape):
            return (origin.attribute(name),)
        return origin.items if isinstance(origin, _Many) else origin.fields.get(name, ())

    return _joined(map(of, origins))


def elements(origins: Origins) -> Origins:
    def of(origin: Shape | _Many | _Record) -> Origins:
        if isinstance(origin, Shape):
            return (origin.elements(),)
        return origin.items if isinstance(origin, _Many) else _joined(origin.fields.values())

    return _joined(map(of, origins))


def _leaves(origins: Origins) -> Origins:
    return _joined(_leaves(each.items) if isinstance(each, _Many) else (each,) for each in origins)


def expect(origins: Origins, type: Type) -> None:
    if isinstance(type, ObjectType):
        for name in type.attributes.keys() - type.optional:
            expect(_attribute(origins, name), type.attributes[name])
    elif isinstance(type, ListType | SetType):
        expect(elements(origins), type.element)
    elif isinstance(type, MapType) or type in (STRING, NUMBER, BOOL):
        for origin in origins:
            if isinstance(origin, Shape) and origin.hint in (None, STRING):
                origin.hint = type


def entry(collection: Origins) -> Origins:
    """`each`, or a dynamic block's iterator."""
    return (_Record({"value": elements(collection)}),)


class Usage:
    def __init__(
        self,
        configuration: Configuration,
        shape_of: Callable[[ModulePath, ResourceBlock], Shape],
        result_of: Callable[[ModulePath, str], Shape],
    ) -> None:
        """`shape_of` gives a resource's shape, and `result_of` that of a provider function's result."""
        self._configuration = configuration
        self._shape_of = shape_of
        self._result_of = result_of
        self._known: dict[_Named, Origins] = {}
        self._missing: list[_Named] = []

    def follow(self, node: Node, path: ModulePath, names: Names) -> Origins:
        return self._settled(lambda: self._origins(node, path, names))

    def follow_named_values(self) -> None:
        for path, module in self._configuration.modules.items():
            for kind, names in (
                ("var", module.variables),
                ("local", module.locals),
                ("output", module.outputs),
            ):
                for name in names:
                    self._settled(lambda: self._named((path, kind, name)))  # noqa: B023

    def repetition(self, repetition: Repetition, path: ModulePath) -> Names:
        if repetition.count:
            expect(self.follow(repetition.count.node, path, {}), NUMBER)
        if repetition.enabled:
            expect(self.follow(repetition.enabled.node, path, {}), BOOL)
        if repetition.for_each is None:
            return {}
        collection = self.follow(repetition.for_each.node, path, {})
        for shape in _shapes(collection):
            shape.is_keyed = True
        return {"each": entry(collection)}

    def _settled(self, compute: Callable[[], Origins]) -> Origins:
        """Works out named values first, with a stack of its own: a chain of locals may be very long."""
        begun: set[_Named] = set()
        while True:
            origins, stack, self._missing = compute(), self._missing, []
            if not stack:
                return origins
            while stack:
                key = stack[-1]
                if key not in self._known:
                    begun.add(key)
                    origins = self._define(key)
                    needed, self._missing = [each for each in self._missing if each not in begun], []
                    if needed:
                        stack += needed
                        continue
                    self._known[key] = origins
                stack.pop()

    def _named(self, key: _Named) -> Origins:
        if key not in self._known:
            self._missing.append(key)
        return self._known.get(key, ())

    def _define(self, key: _Named) -> Origins:
        path, kind, name = key
        module = self._configuration.modules[path]
        if kind != "var":
            named = module.locals.get(name) if kind == "local" else module.outputs.get(name)
            return self._origins(named.value.node, path, {}) if named else ()
        call = self._configuration.call(path) if path else None
        if call is None or name not in call.arguments:
            return ()
        for_each, caller = call.repetition.for_each, path[:-1]
        names = {"each": entry(self._origins(for_each.node, caller, {}))} if for_each else {}
        origins = self._origins(call.arguments[name].node, caller, names)
        if constraint := module.variables[name].constraint:
            expect(origins, constraint.type)
        return origins

    def _origins(self, node: Node, path: ModulePath, names: Names) -> Origins:
        def of(inner: Node) -> Origins:
            return self._origins(inner, path, names)

        match node:
            case nodes.Name():
                return names.get(node.name, ())
            case nodes.SplatItem():
                return names["*"]
            case nodes.GetAttribute():
                referred = self._reference(node, path, names)
                return _attribute(of(node.source), node.name) if referred is None else referred
            case nodes.Index():
                of(node.key)
                return _indexed(of(node.source), node.key)
            case nodes.Splat():
                items = _joined(_splatted(each, node) for each in of(node.source))
                return (_Many(self._origins(node.each, path, {**names, "*": items})),)
            case nodes.For():
                return self._loop(node, path, names)
            case nodes.Call():
                return self._call(node, path, [of(each) for each in node.arguments])
            case nodes.Conditional():
                expect(of(node.condition), BOOL)
                return _joined([of(node.if_true), of(node.if_false)])
            case nodes.Parentheses() | nodes.Interpolation():
                return of(node.inner)
            case nodes.TupleLiteral():
                return (_Many(_joined([of(each) for each in node.items])),)
            case nodes.ObjectLiteral():
                fields = [(_text(key), of(value), of(key)) for key, value in node.items]
                if any(name is None for name, _, _ in fields):
                    return (_Many(_joined(value for _, value, _ in fields)),)
                return (_Record({name or "": value for name, value, _ in fields}),)
        for operand, type in _operands(node):
            origins = of(operand)
            if type:
                expect(origins, type)
        return ()

    def _reference(self, node: nodes.GetAttribute, path: ModulePath, names: Names) -> Origins | None:
        """None unless the node is exactly a name such as `var.a`, `a.b` or `data.a.b`."""
        source, mode = node.source, Mode.MANAGED
        if isinstance(source, nodes.GetAttribute) and isinstance(source.source, nodes.Name):
            prefix = source.source.name
            if prefix in names or prefix not in ("data", "ephemeral", "resource"):
                return None
            mode = Mode.MANAGED if prefix == "resource" else Mode(prefix)
        elif not isinstance(source, nodes.Name) or source.name in names:
            return None
        elif source.name in ("var", "local"):
            return self._named((path, source.name, node.name))
        elif source.name == "module":
            return self._module((*path, node.name))
        block = self._configuration.modules[path].resources.get(Resource(mode, source.name, node.name))
        return _repeated((self._shape_of(path, block),), block.repetition) if block else ()

    def _module(self, path: ModulePath) -> Origins:
        if path not in self._configuration.modules:
            return ()
        outputs = _Outputs(
            self._configuration.modules[path].outputs, lambda n: self._named((path, "output", n))
        )
        return _repeated((_Record(outputs),), self._configuration.call(path).repetition)

    def _loop(self, node: nodes.For, path: ModulePath, names: Names) -> Origins:
        items = elements(self._origins(node.collection, path, names))
        inner = {**names, node.key_name or node.value_name: (), node.value_name: items}
        if node.key:
            expect(self._origins(node.key, path, inner), STRING)
        if node.condition:
            expect(self._origins(node.condition, path, inner), BOOL)
        values = self._origins(node.value, path, inner)
        return (_Many((_Many(values),) if node.grouped else values),)

    def _call(self, node: nodes.Call, path: ModulePath, arguments: list[Origins]) -> Origins:
        name = node.name.removeprefix("core::")
        if name.startswith("provider::"):
            return (self._result_of(path, name),)
        if not arguments:
            return ()
        if node.expand_last:
            arguments[-1] = elements(arguments[-1])
        _expect_arguments(name, arguments)
        first = arguments[0]
        if name in ("element", "one"):
            return elements(first)
        if name == "lookup" and len(arguments) > 1:
            return _joined([_indexed(first, node.arguments[1]), *arguments[2:]])
        if name in ("jsondecode", "yamldecode"):
            return _decoded(first)
        if name == "toset":
            return (_Many(elements(first)),)
        if name == "flatten":
            return (_Many(_leaves(elements(first))),)
        if name == "zipmap":
            return arguments[-1]
        return _joined(arguments) if name in _GIVES_AN_ARGUMENT else first if name in _GIVES_THE_FIRST else ()


class _Outputs(Mapping[str, Origins]):
    """Followed only when asked for, since one output may feed an argument of the same module."""

    def __init__(self, names: Mapping[str, object], follow: Callable[[str], Origins]) -> None:
        self._names = names
        self._follow = follow

    def __getitem__(self, name: str) -> Origins:
        return self._follow(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def _repeated(origins: Origins, repetition: Repetition) -> Origins:
    return (_Many(origins),) if repetition.count or repetition.for_each else origins


def _splatted(origin: Shape | _Many | _Record, node: nodes.Splat) -> Origins:
    """A splat wraps a lone object, such as a resource with no count, in a list."""
    is_lone = isinstance(origin, _Record) or (isinstance(origin, Shape) and origin.hint == ObjectType({}))
    return (origin,) if is_lone else elements((origin,))


def _indexed(origins: Origins, key: Node) -> Origins:
    if (name := _text(key)) is not None:
        return _attribute(origins, name)
    length = 0
    if isinstance(key, nodes.Literal) and type(key.value.data) is int:
        length = key.value.data + 1
    elif isinstance(key, nodes.GetAttribute) and getattr(key.source, "name", None) == "count":
        length = 3  # Modules commonly spread over three of something.
    for shape in _shapes(origins):
        shape.least_length = max(shape.least_length, length)
    return elements(origins)


def _expect_arguments(function: str, arguments: list[Origins]) -> None:
    if function in _TAKES_A_LIST:
        elements(arguments[0])
    elif function == "join":
        elements(arguments[-1])
    for argument in arguments:
        if function in _TAKES_LISTS:
            elements(argument)
        elif function in _TAKES_MAPS:
            expect(argument, MapType(STRING))
        elif function in _TAKES_TEXT:
            expect(argument, STRING)
        elif function in ("tonumber", "min", "max", "ceil", "floor", "range"):
            expect(argument, NUMBER)


def _operands(node: Node) -> list[tuple[Node, Type | None]]:
    match node:
        case nodes.Unary():
            return [(node.operand, BOOL if node.operator == "!" else NUMBER)]
        case nodes.Binary():
            type = NUMBER if node.operator in _ARITHMETIC else BOOL if node.operator in ("&&", "||") else None
            return [(node.left, type), (node.right, type)]
        case nodes.Template():
            return [(part, STRING) for part in node.parts]
        case nodes.TemplateFor():
            return [(node.loop, None)]
    return []


def _text(node: Node) -> str | None:
    return node.value.data if isinstance(node, nodes.Literal) and isinstance(node.value.data, str) else None
