"""The providers and provisioners that an engine has."""

from collections.abc import Mapping
from pathlib import Path

from asyncengine.addresses import BUILTIN_PROVIDER, ProviderSource, parse_provider_source
from asyncengine.builtin.provider import BuiltinFactory
from asyncengine.builtin.provisioners.registry import PROVISIONERS
from asyncengine.config.configuration import Configuration
from asyncengine.providers.protocol import ProviderFactory
from asyncengine.providers.provisioner import Provisioner


class Catalog:
    def __init__(self, providers: Mapping[str, object], provisioners: Mapping[str, object]) -> None:
        self._in_process: dict[ProviderSource, ProviderFactory] = {BUILTIN_PROVIDER: BuiltinFactory()}
        for source, provider in providers.items():
            self._in_process[parse_provider_source(source)] = _as_factory(provider)
        self.provisioners = {
            **PROVISIONERS,
            **{name: _as_provisioner(each) for name, each in provisioners.items()},
        }
        self._plugins: dict[Path, ProviderFactory] = {}

    def in_process(self, source: ProviderSource, configuration: Configuration) -> ProviderFactory | None:
        """A provider that no module gives a source for may be any registered one of that name."""
        if source in self._in_process:
            return self._in_process[source]
        declared = (
            each for module in configuration.modules.values() for each in module.required_providers.values()
        )
        if source.namespace != "hashicorp" or any(each.source == source for each in declared):
            return None
        named = [factory for each, factory in self._in_process.items() if each.type == source.type]
        return named[0] if len(named) == 1 else None

    def plugin(self, source: ProviderSource, executable: Path) -> ProviderFactory:
        """One for each binary, so that workspaces share its schema."""
        from asyncengine.plugins.factory import PluginFactory

        if executable not in self._plugins:
            self._plugins[executable] = PluginFactory(source, executable)
        return self._plugins[executable]


def _as_factory(provider: object) -> ProviderFactory:
    if isinstance(provider, ProviderFactory):
        return provider
    raise TypeError(f"{provider!r} is not a provider")


def _as_provisioner(provisioner: object) -> Provisioner:
    if isinstance(provisioner, Provisioner):
        return provisioner
    raise TypeError(f"{provisioner!r} is not a provisioner")
