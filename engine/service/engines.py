"""What the loop sees of the engine in its own process, or of the shards."""

from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any, Protocol

from nctr.engine.service.metrics import Tally
from nctr.engine.service.queues import Queues


class Engines(Protocol):
    """What the loop needs of whatever holds the tracks. Only the loop's thread calls these."""

    queues: Queues
    count: int

    @property
    def kinds(self) -> Sequence[str]: ...
    @property
    def versions(self) -> list[str]: ...
    @property
    def quiet_s(self) -> float:
        """The longest that any engine has not been heard from."""

    def work(self) -> bool:
        """Returns whether more could be done at once."""

    def tick(self, now: float) -> None: ...
    def reload(self) -> None: ...
    def ask(self, question: str | int, engine: int = 0) -> Future[Any]:
        """`Processor.answer`, from the engine that has the track or from the one named. None if that is away."""

    def tally(self) -> Tally: ...
    def finish(self) -> None:
        """Apply all that is queued, and end every track."""
