"""What has become of an engine's rows. Each row that a sensor sent is counted under one outcome."""

from collections import Counter

from nctr.engine.block import Block, Index
from nctr.engine.errors import Rejected, described
from nctr.engine.limits import MAX_NAME
from nctr.engine.results import Rejection

MAX_NOTICES = 100
MAX_LABELS = 4096  # that one metric has for sources
OTHER = "other"  # the source that rows are counted under beyond that
OWN_OUTCOMES = ("late", "duplicate")  # these reasons are outcomes by themselves


class Dropped(Counter[tuple[str, str]]):
    """Rows that were not used, by source and reason."""

    def add(self, source: str, reason: str, rows: int) -> None:
        self[source if (source, reason) in self or len(self) < MAX_LABELS else OTHER, reason] += rows


class Counts:
    def __init__(self) -> None:
        self.observations: Counter[tuple[str, str]] = Counter()  # rows, by kind and outcome
        self.rejections: Counter[tuple[str, str]] = Counter()  # the rejected ones, by kind and reason
        self.dropped = Dropped()
        self.looks: Counter[str] = Counter()  # that each model has judged
        self.unfamiliar: Counter[str] = Counter()  # those of them that were mostly ignorance
        self._noticed: set[str] = set()
        self._rejected: list[Rejection] = []
        self._notices: list[str] = []

    def reject(self, block: Block, kind: str, error: Rejected, rows: Index = slice(None)) -> None:
        reason, message = error.reason, described(error)
        for source, count in block.rows_by_source(rows).items():
            if block.is_sent:
                self.observations[kind, reason if reason in OWN_OUTCOMES else "rejected"] += count
                self.dropped.add(source[:MAX_NAME], reason, count)
                if reason not in OWN_OUTCOMES:
                    self.rejections[kind, reason] += count
            self._rejected.append(Rejection(source[:MAX_NAME], kind, reason, message, count))

    def notice(self, text: str) -> None:
        """Something that is said only once."""
        if text not in self._noticed and len(self._noticed) < MAX_NOTICES:
            self._noticed.add(text)
            self._notices.append(text)

    def news(self) -> tuple[list[Rejection], list[str]]:
        """The rejections and the notices since this was last asked."""
        news, self._rejected, self._notices = (self._rejected, self._notices), [], []
        return news
