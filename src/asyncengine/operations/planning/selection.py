"""What `-target` and `-exclude` leave of a configuration and a state."""

from collections.abc import Iterable, Mapping

from asyncengine.addresses import (
    BlockAddress,
    InstanceAddress,
    ModuleInstance,
    ObjectAddress,
    Target,
    module_path,
)
from asyncengine.graph.dag import Graph
from asyncengine.operations.blueprint.blueprint import Blueprint
from asyncengine.operations.blueprint.items import (
    CallItem,
    CheckItem,
    Item,
    OutputItem,
    ResourceItem,
)
from asyncengine.state.model import StoredObject


class Selection:
    """A target takes its dependencies along, whole. An exclusion takes its dependants away, whole."""

    def __init__(
        self, blueprint: Blueprint, targets: tuple[Target, ...], excludes: tuple[Target, ...]
    ) -> None:
        self._blueprint = blueprint
        self._targets = targets
        self._excludes = excludes
        self.partial = bool(targets or excludes)
        self._named = {
            item
            for item in blueprint.resources.values()
            if any(each.touches(item.address) for each in targets or excludes)
        }

    def items(self, also_needed: Iterable[Item] = ()) -> set[Item]:
        """The items to walk."""
        graph = self._blueprint.graph
        if self._excludes:
            return set(graph) - self._excluded_items()
        if not self._targets:
            return set(graph)
        inside = (item for item in graph if any(_holds_item(target, item) for target in self._targets))
        kept = graph.with_dependencies([*self._named, *inside, *also_needed])
        blocks = set(self._blueprint.resources.values())
        # An output or check is brought up to date if kept resources, and only those, decide it.
        decided = graph.with_dependants(blocks & kept) - graph.with_dependants(blocks - kept)
        ends = (item for item in decided if isinstance(item, CheckItem) or _is_root_output(item))
        return kept | graph.with_dependencies(ends)

    def _excluded_items(self) -> set[Item]:
        graph = self._blueprint.graph
        # An address with keys leaves other instances of the block to be planned.
        keyless = [
            each
            for each in self._excludes
            if each.key is None and not any(k is not None for _, k in each.module)
        ]
        whole: set[Item] = {item for item in graph if any(self._names_whole(each, item) for each in keyless)}
        touched = whole | self._named
        waiting = (item for item in graph if any(each in touched for each in graph.dependencies(item)))
        return whole | graph.with_dependants(waiting)

    def _names_whole(self, target: Target, item: Item) -> bool:
        path = module_path(target.module)
        outer = path if target.resource else path[:-1]
        calls = (self._blueprint.configuration.call(path[:depth]) for depth in range(1, len(outer) + 1))
        if isinstance(item, ResourceItem):
            named = target.touches(item.address)
        else:
            named = (
                isinstance(item, CallItem) and not target.resource and (*item.module, item.call.name) == path
            )
        return named and not any(call.repetition.count or call.repetition.for_each for call in calls)

    def includes(self, address: InstanceAddress, item: ResourceItem | None) -> bool:
        """Whether an instance of a walked block, or an object without a block, is planned."""
        if self._excludes:
            return not any(each.contains(address) for each in self._excludes)
        if self._targets and (item is None or item in self._named):
            return any(each.contains(address) for each in self._targets)
        return True

    def reaches(self, item: ResourceItem, module: ModuleInstance) -> bool:
        """Whether any instance of the block in this module instance could be planned."""
        any_key = InstanceAddress(module, item.address.resource)
        if self._targets and item in self._named:
            return any(each._replace(key=None).contains(any_key) for each in self._targets)
        return self.includes(any_key, item)

    def doomed(self, objects: Mapping[ObjectAddress, StoredObject]) -> set[ObjectAddress]:
        """What a destroy takes.

        Here a target takes its dependants along, and an exclusion spares its dependencies.
        """
        if not self.partial:
            return set(objects)
        graph: Graph[str] = Graph()
        for block, dependencies in {
            (each.instance.block, stored.dependencies) for each, stored in objects.items()
        }:
            after = {*dependencies, *self._configured_dependencies(block)}
            graph.add(str(block), [graph.add(each) for each in after])
        given = self._targets or self._excludes
        named = {each for each in objects if any(one.contains(each.instance) for one in given)}
        blocks = {str(each.instance.block) for each in named}
        if self._targets:
            taken = graph.with_dependants(b for b in graph if not blocks.isdisjoint(graph.dependencies(b)))
            return named | {each for each in objects if str(each.instance.block) in taken}
        spared = graph.with_dependencies(each for block in blocks for each in graph.dependencies(block))
        return {each for each in objects if each not in named and str(each.instance.block) not in spared}

    def _configured_dependencies(self, block: BlockAddress) -> tuple[str, ...]:
        item = self._blueprint.resources.get(block)
        return item.dependencies if item else ()


def _is_root_output(item: Item) -> bool:
    return isinstance(item, OutputItem) and not item.module


def _holds_item(target: Target, item: Item) -> bool:
    """A targeted module is expanded even if it has no resources, so that its orphans are known for such."""
    path = module_path(target.module)
    return isinstance(item, CallItem) and not target.resource and (*item.module, item.call.name) == path
