"""A catalog in which every provider and provisioner is a mock, whatever a configuration or a state names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from asyncengine.addresses import BUILTIN_PROVIDER, Mode, ProviderSource
from asyncengine.api.catalog import Catalog
from asyncengine.builtin.provider import BuiltinFactory, BuiltinProvider
from asyncengine.builtin.provisioners.registry import PROVISIONERS
from asyncengine.config.configuration import Configuration
from asyncengine.errors import InstallError
from asyncengine.install.workdir import WorkingDirectory
from asyncengine.providers.protocol import Checkpoint, Host, Provider, ProviderFactory, Reply, Subject
from asyncengine.providers.provisioner import Output, Provisioner
from asyncengine.schema.blocks import ProviderSchema
from asyncengine.testing import Behavior, Call, Latency, MockProvider
from asyncengine.testing.chance import fraction
from asyncengine.values.json_codec import dumps, to_plain_json
from asyncengine.values.value import Value

Values = Mapping[str, Mapping[str, Any]]


@dataclass
class Schemas:
    """Found once for all the runs of a sweep."""

    values: Values
    fixed: ProviderSchema | None = None  # a generated configuration's
    # Where each came from, in words, by provider.
    origins: dict[str, str] = field(default_factory=dict)
    _found: dict[ProviderSource, ProviderSchema] = field(default_factory=dict)

    async def of(self, source: ProviderSource, configuration: Configuration, host: Host) -> ProviderSchema:
        if source not in self._found:
            self._found[source] = self.fixed or await self._find(source, configuration, host)
        return self._found[source]

    async def _find(self, source: ProviderSource, configuration: Configuration, host: Host) -> ProviderSchema:
        async def schema(origin: object) -> ProviderSchema:
            return (
                await MockProvider(origin, overrides=self.values).serving(source, configuration).schema(host)
            )

        if source == BUILTIN_PROVIDER:
            # A remote state's outputs are guessed from their uses.
            real, guessed = await BuiltinFactory().schema(host), await schema(None)
            remote = {name: guessed.types(Mode.DATA)[name] for name in real.types(Mode.DATA)}
            return replace(real, resources={**real.resources, Mode.DATA: remote})
        try:
            requirements = configuration.requirements().get(source, ())
            plugin = await WorkingDirectory(host.directory, host.env).installed_provider(source, requirements)
        except InstallError as error:
            self.origins[source.short] = f"inferred ({error.diagnostics[0].summary.lower()})"
            return await schema(None)
        self.origins[source.short] = f"plugin {plugin.version}"
        return await schema(plugin.executable)


class StandIns(Catalog):
    """One run's mocks. They start with no memory, and take any object in the state to exist."""

    def __init__(
        self, schemas: Schemas, seed: int, behaviors: Sequence[Behavior], provisioner_latency: Latency
    ) -> None:
        slow = {
            name: _SlowProvisioner(real, provisioner_latency, seed) for name, real in PROVISIONERS.items()
        }
        super().__init__({}, slow)
        self.schemas = schemas
        self._seed = seed
        self._behaviors = behaviors
        self._mocks: list[MockProvider] = []

    @property
    def throttles(self) -> int:
        return sum(mock.throttles for mock in self._mocks)

    def in_process(self, source: ProviderSource, configuration: Configuration) -> ProviderFactory:
        return _StandIn(self, source, configuration)

    def mock(self, schema: "_SchemaOnly") -> MockProvider:
        options = {"seed": self._seed, "behaviors": self._behaviors, "overrides": self.schemas.values}
        self._mocks.append(MockProvider(schema, adopt=True, record=False, **options))  # type: ignore[arg-type]
        return self._mocks[-1]


class _SchemaOnly(ProviderFactory):
    def __init__(self, schemas: Schemas, source: ProviderSource, configuration: Configuration) -> None:
        self._schemas = schemas
        self._source = source
        self._configuration = configuration

    async def schema(self, host: Host) -> ProviderSchema:
        return await self._schemas.of(self._source, self._configuration, host)

    async def start(self, host: Host) -> Provider:
        raise AssertionError("a mock asks only for the schema")


class _StandIn(ProviderFactory):
    def __init__(self, catalog: StandIns, source: ProviderSource, configuration: Configuration) -> None:
        self._source = source
        self._mock = catalog.mock(_SchemaOnly(catalog.schemas, source, configuration)).serving(
            source, configuration
        )

    async def schema(self, host: Host) -> ProviderSchema:
        return await self._mock.schema(host)

    async def start(self, host: Host) -> Provider:
        mock = await self._mock.start(host)
        return _Builtin(host, mock) if self._source == BUILTIN_PROVIDER else mock


class _Builtin(BuiltinProvider):
    """`terraform_data` keeps its real values, and takes the mock's time. No remote state is read."""

    def __init__(self, host: Host, mock: Provider) -> None:
        super().__init__(host)
        self._mock = mock

    async def apply(
        self,
        subject: Subject,
        prior: Value,
        planned: Value,
        config: Value,
        private: bytes,
        checkpoint: Checkpoint,
    ) -> Reply:
        reply = await self._mock.apply(subject, prior, planned, config, private, checkpoint)
        if reply.diagnostics:
            return reply
        return await super().apply(subject, prior, planned, config, private, checkpoint)

    async def read_data(self, subject: Subject, config: Value) -> Reply:
        return await self._mock.read_data(subject, config)


class _SlowProvisioner(Provisioner):
    """Only waits. The draw depends on its arguments, so that each setting of a sweep sees the same."""

    def __init__(self, real: Provisioner, latency: Latency, seed: int) -> None:
        self.schema = real.schema
        self.needs_connection = real.needs_connection
        self._latency = latency
        self._seed = seed

    async def provision(self, host: Host, config: Value, connection: Value | None, output: Output) -> None:
        chance = fraction(f"provisioner {self._seed} {dumps(to_plain_json(config))}")
        await host.stop.sleep(self._latency._draw(chance, Call("create", "", "")) or 0)
        host.stop.check()
