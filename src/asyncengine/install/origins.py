"""Which registries and mirrors may serve a provider, in the order that the CLI configuration gives."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from asyncengine.addresses import ProviderSource
from asyncengine.errors import InstallError
from asyncengine.install.cli_config import CliConfig, Method, env_count, user_plugin_dirs
from asyncengine.install.packages import Origin, PackageFolder
from asyncengine.install.provider_registry import NetworkMirror, ProviderRegistry
from asyncengine.install.services import Services


class Origins:
    def __init__(
        self,
        directory: Path,
        env: Mapping[str, str],
        config: CliConfig,
        plugin_dirs: Sequence[Path],
        services: Services,
    ) -> None:
        self._directory = directory
        self._env = env
        self._services = services
        self._methods = [Method("filesystem_mirror", str(each)) for each in plugin_dirs] or config.methods

    def serving(self, source: ProviderSource) -> list[Origin]:
        """Reads the disk, so it belongs in a thread."""
        if self._methods is not None:
            return [self._origin(method) for method in self._methods if method.serves(source)]
        implied = [self._directory / "terraform.d/plugins", *user_plugin_dirs(self._env)]
        # A provider that is in an implied mirror is never looked for in its registry.
        local: list[Origin] = [each for each in map(PackageFolder, implied) if each.holds(source)]
        return local or [self._origin(Method("direct"))]

    def _origin(self, method: Method) -> Origin:
        if method.kind == "filesystem_mirror":
            return PackageFolder(self._directory / method.location)
        retries = method.retries
        if retries is None:
            retries = env_count(self._env, "TF_PROVIDER_DOWNLOAD_RETRY", 2)
        if method.kind == "network_mirror":
            return NetworkMirror(method.location, self._services, retries)
        if method.kind == "direct":
            return ProviderRegistry(self._services, self._env, retries)
        raise InstallError.of(
            "Unsupported installation method",
            f"{method.kind} is not supported. Exclude the provider from it in the CLI configuration.",
        )
