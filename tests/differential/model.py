"""A small configuration that can be edited, and written out as files."""

import json
from dataclasses import dataclass, field

DATA_TYPES = ("terraform_remote_state", "null_data_source")
# By type: the attribute that others read.
RESULTS = {
    "terraform_data": "output",
    "null_resource": 'triggers["value"]',
    "local_file": "content_md5",
    "terraform_remote_state": "outputs.value",
    "null_data_source": 'outputs["value"]',
}
VARIABLES = ("x", "y")


@dataclass(eq=False, kw_only=True)
class Block:
    name: str
    # None, a bool for enabled, an int for count, or a list of keys for for_each.
    repetition: bool | int | list[str] | None = None
    depends_on: list["Block"] = field(default_factory=list)

    @property
    def keys(self):
        if isinstance(self.repetition, list):
            return self.repetition
        return list(range(self.repetition)) if type(self.repetition) is int else [None]

    @property
    def key_expression(self):
        return {list: "each.key", int: "count.index"}.get(type(self.repetition), '""')


@dataclass(eq=False)
class Reference:
    target: Block | str  # a string names a variable
    output: str = VARIABLES[0]  # of a module
    through_local: bool = False
    first_only: bool = False


@dataclass(eq=False, kw_only=True)
class Resource(Block):
    type: str = "terraform_data"
    # A change of the first updates a terraform_data, and one of the second replaces it.
    inputs: list[Reference] = field(default_factory=list)
    triggers: list[Reference] = field(default_factory=list)
    input_version: int = 0
    trigger_version: int = 0
    sensitive: bool = False
    create_before_destroy: bool = False
    ignore_changes: str | None = None
    replace_triggered_by: list["Resource"] = field(default_factory=list)
    fails: str | None = None  # "create" or "destroy"
    fails_first_only: bool = False

    @property
    def is_data(self):
        return self.type in DATA_TYPES

    @property
    def address(self):
        return f"{'data.' * self.is_data}{self.type}.{self.name}"


@dataclass(eq=False)
class Output:
    references: list[Reference] = field(default_factory=list)
    depends_on: list[Block] = field(default_factory=list)
    sensitive: bool = False


@dataclass(eq=False)
class Module:
    folder: str
    blocks: list[Block] = field(default_factory=list)  # each refers only to those before it
    outputs: dict[str, Output] = field(default_factory=dict)
    refactorings: list[str] = field(default_factory=list)  # moved and removed blocks

    def walk(self):
        yield self
        for block in self.blocks:
            if isinstance(block, Call):
                yield from block.module.walk()


@dataclass(eq=False, kw_only=True)
class Call(Block):
    module: Module
    arguments: dict[str, list[Reference]] = field(default_factory=dict)

    @property
    def address(self):
        return f"module.{self.name}"


def index(key):
    return "" if key is None else f"[{json.dumps(key)}]"


def files_of(root):
    return {
        "main.tf" if module is root else f"{module.folder}/main.tf": _Writer(module, module is root).text()
        for module in root.walk()
    }


def block_text(header, lines):
    inner = "".join(f"  {line}\n" for text in lines if text for line in text.splitlines())
    return f"{header} {{\n{inner}}}\n"


class _Writer:
    def __init__(self, module, is_root):
        self._module = module
        self._is_root = is_root
        self._locals = []

    def text(self):
        module = self._module
        parts = [] if self._is_root else [f'variable "{name}" {{}}\n' for name in ("place", *VARIABLES)]
        parts += [self._call(b) if isinstance(b, Call) else self._resource(b) for b in module.blocks]
        parts += [self._output(name, output) for name, output in module.outputs.items()]
        if self._locals:
            parts.append(block_text("locals", self._locals))
        return "".join([*parts, *module.refactorings]) or "locals {}\n"

    def _call(self, call):
        lines = [
            f'source = "{"." if self._is_root else ".."}/{call.module.folder}"',
            f"place = {self._place(call)}",
            *(f"{name} = {self._value(name, call.arguments[name])}" for name in VARIABLES),
        ]
        return block_text(f'module "{call.name}"', [*lines, *_meta_arguments(call, [])])

    def _resource(self, resource):
        value = self._value(f"i{resource.input_version}", resource.inputs)
        value = f"sensitive({value})" if resource.sensitive else value
        match resource.type:
            case "terraform_data":
                trigger = self._value(f"t{resource.trigger_version}", resource.triggers)
                lines = [f"input = {value}", f"triggers_replace = {trigger}"]
            case "null_resource":
                lines = [f"triggers = {{ value = {value} }}"]
            case "local_file":
                lines = [f'filename = format("made/%s", {self._place(resource)})', f"content = {value}"]
            case "null_data_source":
                lines = [f"inputs = {{ value = {value} }}"]
            case _:
                lines = ['backend = "local"', 'config = { path = "other.tfstate" }']
                lines.append(f"defaults = {{ value = {value} }}")
        header = f'{"data" if resource.is_data else "resource"} "{resource.type}" "{resource.name}"'
        lines += _meta_arguments(resource, _lifecycle(resource))
        return block_text(header, [*lines, _provisioner(resource)])

    def _output(self, name, output):
        value = self._value(name, output.references)
        lines = [f"value = {value}", "sensitive = true"]
        if not output.sensitive:
            lines = [f"value = nonsensitive({value})" if self._is_root else f"value = {value}"]
        return block_text(f'output "{name}"', [*lines, _listed("depends_on", output.depends_on)])

    def _place(self, block):
        """A name that no other instance has."""
        outer = '""' if self._is_root else "var.place"
        return f'join("-", [{outer}, "{block.name}", {block.key_expression}])'

    def _value(self, salt, references):
        if not references:
            return f'"{salt}"'
        return f'md5(jsonencode(["{salt}", {", ".join(map(self._reference, references))}]))'

    def _reference(self, reference):
        expression = _expression(reference)
        if not reference.through_local:
            return expression
        name = f"l{len(self._locals)}"
        self._locals.append(f"{name} = {expression}")
        return f"local.{name}"


def _expression(reference):
    target = reference.target
    if isinstance(target, str):
        return f"var.{target}"
    result = reference.output if isinstance(target, Call) else RESULTS[target.type]
    if target.repetition is None:
        return f"{target.address}.{result}"
    if isinstance(target.repetition, bool):
        return f"{target.address}[*].{result}"
    if reference.first_only and target.keys:
        return f"{target.address}{index(target.keys[0])}.{result}"
    return f"[for one in {target.address} : one.{result}]"


def _meta_arguments(block, lifecycle):
    repetition, lines = block.repetition, [_listed("depends_on", block.depends_on)]
    if isinstance(repetition, bool):
        lifecycle = [*lifecycle, f"enabled = {json.dumps(repetition)}"]
    elif isinstance(repetition, int):
        lines.append(f"count = {repetition}")
    elif repetition is not None:
        lines.append(f"for_each = toset({json.dumps(repetition)})")
    return [*lines, any(lifecycle) and block_text("lifecycle", lifecycle)]


def _lifecycle(resource):
    return [
        resource.create_before_destroy and "create_before_destroy = true",
        resource.ignore_changes and f"ignore_changes = {resource.ignore_changes}",
        _listed("replace_triggered_by", resource.replace_triggered_by),
    ]


def _provisioner(resource):
    if not resource.fails:
        return None
    command = '"exit 1"'
    if resource.fails_first_only and resource.keys and resource.keys[0] is not None:
        command = f'"test ${{{resource.key_expression}}} != {resource.keys[0]}"'
    when = resource.fails == "destroy" and "when = destroy"
    return block_text('provisioner "local-exec"', [when, f"command = {command}"])


def _listed(name, blocks):
    return blocks and f"{name} = [{', '.join(block.address for block in blocks)}]"
