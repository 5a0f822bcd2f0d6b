"""The HRRP recognizer as slow work. The track `held` waits until the file that GO_AHEAD names is there."""

import os
import time

from nctr.engine.recognizers import Job
from nctr.engine.recognizers.hrrp.recognizer import HrrpRecognizer


class Slow(HrrpRecognizer):
    kind, slow = "slow", True

    def observe(self, block, channel, fresh):
        def work(row):
            while block.track[row] == "held" and not os.path.exists(os.environ["GO_AHEAD"]):
                time.sleep(0.01)
            return HrrpRecognizer.observe(self, block.take(slice(row, row + 1)), channel, fresh).scores

        return [Job(row, lambda row=row: work(row)) for row in range(len(block))]
