"""How a run asks for a value that nobody gave it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass


@dataclass(frozen=True)
class Question:
    name: str  # `var.NAME`, `provider.NAME.ARGUMENT`, or `migrate-state`, which takes "yes"
    description: str = ""
    secret: bool = False  # the answer must not be echoed


class Input(ABC):
    @abstractmethod
    async def ask(self, question: Question) -> str | None:
        """The answer, written as for `-var`; None if there is none. Questions come one at a time."""
