"""A provider may have thousands of types, of which a run uses a few."""

from collections.abc import Callable, Iterator, Mapping
from typing import Generic, TypeVar

from asyncengine.schema.blocks import ResourceSchema

Encoded = TypeVar("Encoded")


class LazyTypes(Mapping[str, ResourceSchema], Generic[Encoded]):
    """Decodes a type's schema when it is first looked up."""

    def __init__(self, encoded: Mapping[str, Encoded], decode: Callable[[Encoded], ResourceSchema]) -> None:
        self._encoded = encoded
        self._decode = decode
        self._decoded: dict[str, ResourceSchema] = {}

    def __getitem__(self, name: str) -> ResourceSchema:
        return self._decoded.get(name) or self._decoded.setdefault(name, self._decode(self._encoded[name]))

    def __contains__(self, name: object) -> bool:
        return name in self._encoded

    def __iter__(self) -> Iterator[str]:
        return iter(self._encoded)

    def __len__(self) -> int:
        return len(self._encoded)
