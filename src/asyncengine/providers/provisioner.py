"""The async interface of provisioners."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable

from asyncengine.providers.protocol import Host
from asyncengine.schema.blocks import BlockSchema
from asyncengine.values.value import Value

# Takes one line, without its line end.
Output = Callable[[str], Awaitable[None]]


class Provisioner(ABC):
    """Holds no state of its own, so that runs can share it."""

    schema: BlockSchema
    needs_connection: bool = False

    def validate(self, config: Value, connection: Value | None) -> None:  # noqa: B027
        """Raises `ProviderError` for what could never work, before anything is made.

        Values may be unknown.
        """

    @abstractmethod
    async def provision(self, host: Host, config: Value, connection: Value | None, output: Output) -> None:
        """Raises `ProviderError` on failure. Ends early, failing, once `host.stop` is requested.

        The values are known and unmarked. Cancellation must leave no child process or connection.
        """
