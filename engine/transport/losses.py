"""What each source sent and the engine never received, from the gaps in the `seq` of each of its senders."""

from collections import Counter

import numpy as np

from nctr.engine.counts import MAX_LABELS, OTHER
from nctr.engine.kernel import kernel, record
from nctr.engine.limits import MAX_STREAMS
from nctr.engine.tracks.slots import Numbering

# A message. Each number is -1 where it is not known.
NOTE = record(sender="i8", rows="i8", seq="i8", rows_sent="i8")
_LAST = record(seq="i8", rows_sent="i8", messages="f8", rows="f8")  # the last two are losses not yet counted


class Losses:
    def __init__(self, most_notes: int) -> None:
        self.messages: Counter[str] = Counter()
        self.rows: Counter[str] = Counter()
        self.senders = Numbering()  # by source and `sender`
        self._last = np.zeros(MAX_STREAMS + most_notes, _LAST)
        self._last["seq"] = -1

    def count(self, notes: np.ndarray) -> None:
        if _find_gaps(notes, self._last):
            for number in np.flatnonzero(self._last["messages"] + self._last["rows"]).tolist():
                (source, _), last = self.senders.keys_by_number[number], self._last[number]
                source = source if source in self.messages or len(self.messages) < MAX_LABELS else OTHER
                self.messages[source] += int(last["messages"])
                self.rows[source] += int(last["rows"])
                last["messages"] = last["rows"] = 0
        while len(self.senders) > MAX_STREAMS:
            number = next(iter(self.senders.values()))
            self._last["seq"][number] = -1
            self.senders.drop(number)


@kernel
def _find_gaps(notes: np.ndarray, lasts: np.ndarray) -> bool:
    """A gap in a sender's `seq` is a loss, and a step back is a restart. A rejected message's rows are lost too."""
    found = False
    for note in notes:
        if note.sender >= 0 and note.seq >= 0:
            last = lasts[note.sender]
            if note.seq == 0:
                last.seq, last.rows_sent = -1, 0
            if note.seq == 0 or 0 <= last.seq < note.seq:
                last.messages += note.seq - last.seq - 1
                if note.rows_sent >= 0 and last.rows_sent >= 0:
                    last.rows += max(0, note.rows_sent - last.rows_sent - note.rows)
                found |= last.messages + last.rows > 0
            last.seq, last.rows_sent = note.seq, note.rows_sent
    return found
