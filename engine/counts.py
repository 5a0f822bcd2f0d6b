"""What has become of an engine's rows. Each row that a sensor sent is counted under one outcome."""

from collections import Counter

from nctr.engine.block import Block
from nctr.engine.errors import Rejected, described
from nctr.engine.limits import MAX_NAME
from nctr.engine.results import Rejection

MAX_NOTICES = 100


class Counts:
    def __init__(self) -> None:
        self.observations: Counter[tuple[str, str]] = Counter()  # rows, by kind and outcome
        self.rejections: Counter[tuple[str, str]] = Counter()  # the rejected ones, by kind and reason
        self.looks: Counter[str] = Counter()  # that each model has judged
        self.unfamiliar: Counter[str] = Counter()  # those of them that were mostly ignorance
        self._noticed: set[str] = set()
        self._rejected: list[Rejection] = []
        self._notices: list[str] = []

    def reject(self, block: Block, kind: str, error: Rejected, rows: int) -> None:
        if block.is_sent:
            self.observations[kind, "rejected"] += rows
            self.rejections[kind, error.reason] += rows
        self._rejected.append(Rejection(block.source[:MAX_NAME], kind, error.reason, described(error), rows))

    def notice(self, text: str) -> None:
        """Something that is said only once."""
        if text not in self._noticed and len(self._noticed) < MAX_NOTICES:
            self._noticed.add(text)
            self._notices.append(text)

    def news(self) -> tuple[list[Rejection], list[str]]:
        """The rejections and the notices since this was last asked."""
        news, self._rejected, self._notices = (self._rejected, self._notices), [], []
        return news
