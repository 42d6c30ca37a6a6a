"""The finished graph of a configuration."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from asyncengine.addresses import BlockAddress, ModulePath, ProviderAddress
from asyncengine.config.configuration import Configuration
from asyncengine.config.model import Removed
from asyncengine.graph.dag import Graph
from asyncengine.operations.blueprint.items import Item, ProviderItem, ProvisionerStep, ResourceItem


@dataclass(eq=False)
class Blueprint:
    """Depends on the configuration and the schemas alone, so a plan and its apply share one."""

    configuration: Configuration
    named: dict[tuple[ModulePath, str], Item] = field(default_factory=dict)  # by module and label
    resources: dict[BlockAddress, ResourceItem] = field(default_factory=dict)
    providers: dict[ProviderAddress, ProviderItem] = field(default_factory=dict)
    # By the module and resource that each block names; no resource stands for a whole module.
    removed: dict[tuple[ModulePath, object], tuple[Removed, tuple[ProvisionerStep, ...]]] = field(
        default_factory=dict
    )
    graph: Graph[Item] = field(default_factory=Graph)
    order: list[Item] = field(default_factory=list)

    def creating_first(self, items: Iterable[Item], forced: Iterable[Item] = ()) -> set[Item]:
        """Those of the items that have create_before_destroy, the forced ones, and all that they depend on.

        An old object that outlives its replacement needs what it depends on to last as long.
        """
        resources = (item for item in items if isinstance(item, ResourceItem))
        asking = (item for item in resources if item.block.lifecycle.create_before_destroy)
        return self.graph.with_dependencies([*asking, *forced])

    def removal(self, block: BlockAddress) -> tuple[Removed, tuple[ProvisionerStep, ...]] | None:
        """The most specific `removed` block that covers a resource."""
        modules = ((block.module[:depth], None) for depth in range(len(block.module), 0, -1))
        return next((self.removed[key] for key in (block, *modules) if key in self.removed), None)
