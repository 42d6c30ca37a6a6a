"""The bodies of native HCL, and the merging of a body with its override."""

from collections.abc import Container, Mapping, Sequence
from typing import Final

from asyncengine.diagnostics import Diagnostic, SourceRange
from asyncengine.errors import ConfigurationError
from asyncengine.syntax.nodes import Attribute, Block, Body, Content


class NativeBody(Body):
    def __init__(self, items: Sequence[Attribute | Block]) -> None:
        self._items = items

    def take(self, attributes: Container[str], blocks: Mapping[str, int]) -> Content:
        taken: dict[str, Attribute] = {}
        taken_blocks: list[Block] = []
        rest: list[Attribute | Block] = []
        for item in self._items:
            if isinstance(item, Attribute):
                if item.name in attributes:
                    taken[item.name] = item
                    continue
            elif item.type in blocks:
                taken_blocks.append(item)
                continue
            rest.append(item)
        faults = [
            _label_fault(each, blocks[each.type])
            for each in taken_blocks
            if len(each.labels) != blocks[each.type]
        ]
        if faults:
            raise ConfigurationError(faults)
        return Content(taken, tuple(taken_blocks), NativeBody(rest) if rest else EMPTY_BODY)

    def attributes(self) -> Mapping[str, Attribute]:
        faults = [_misplaced_block(item) for item in self._items if isinstance(item, Block)]
        if faults:
            raise ConfigurationError(faults)
        return {item.name: item for item in self._items if isinstance(item, Attribute)}

    def items(self) -> list[tuple[str, SourceRange, bool]]:
        return [
            (item.type, item.range, True) if isinstance(item, Block) else (item.name, item.name_range, False)
            for item in self._items
        ]


EMPTY_BODY: Final[Body] = NativeBody(())


class _Overlay(Body):
    """Merges only when asked, because an HCL-JSON layer has no blocks until it is told their names."""

    def __init__(self, layers: Sequence[Body]) -> None:
        self.layers = layers

    def take(self, attributes: Container[str], blocks: Mapping[str, int]) -> Content:
        contents = [layer.take(attributes, blocks) for layer in self.layers]
        taken: dict[str, Attribute] = {}
        taken_blocks: list[Block] = []
        for content in contents:
            taken.update(content.attributes)
            replaced = {_produced_type(block) for block in content.blocks}
            taken_blocks = [block for block in taken_blocks if _produced_type(block) not in replaced]
            taken_blocks += content.blocks
        return Content(taken, tuple(taken_blocks), _Overlay([content.rest for content in contents]))

    def attributes(self) -> Mapping[str, Attribute]:
        return {name: each for layer in self.layers for name, each in layer.attributes().items()}

    def items(self) -> list[tuple[str, SourceRange, bool]]:
        return [item for layer in self.layers for item in layer.items()]


def overlay(base: Body, override: Body) -> Body:
    """Attributes replace one by one. Blocks of a type, `dynamic` or not, replace all of that type."""
    return _Overlay([*base.layers, override] if isinstance(base, _Overlay) else [base, override])


def repeated_argument(name: str, first: SourceRange, again: SourceRange) -> ConfigurationError:
    return ConfigurationError.of("Argument set twice", f'"{name}" is already set at {first}.', again)


def _produced_type(block: Block) -> str:
    return block.labels[0] if block.type == "dynamic" and block.labels else block.type


def _label_fault(block: Block, wanted: int) -> Diagnostic:
    count = {0: "no labels", 1: "one label"}.get(wanted, f"{wanted} labels")
    summary = "Missing block label" if len(block.labels) < wanted else "Too many block labels"
    return Diagnostic(summary, f'A "{block.type}" block takes {count}, not {len(block.labels)}.', block.range)


def _misplaced_block(block: Block) -> Diagnostic:
    detail = f'Only arguments are allowed here. To set "{block.type}" to an object, put = before the {{.'
    return Diagnostic("Unexpected block", detail, block.range)
