from collections import Counter

import numpy as np
import pytest

from nctr import Block
from nctr.engine.block import Batch
from nctr.engine.config import ServiceConfig
from nctr.engine.service.backlog import Backlog

CAPACITY = 10_000  # rows a second
STEP_S = 0.01


def rows(source, count, kind="hrrp"):
    return Block(kind, source, ["1"] * count, 0)


def played(rates, seconds, backpressured=(), size=1000):
    """Rows done by source, their ages, and the backlog, for an engine with a fixed capacity on a made-up clock."""
    backlog, done, ages, free_at = Backlog(ServiceConfig(), lambda source: None), Counter(), [], 0.0
    backlog.costs.byte_s["hrrp", 1] = 1 / CAPACITY
    for now in np.arange(0, seconds + 5, STEP_S):
        for waits in (False, True):
            due = [rows(one, round(rate * STEP_S)) for one, rate in rates.items() if (one in backpressured) == waits]
            if due and now < seconds:
                backlog.put(Batch(due), now, size, waits)
        while free_at < now + STEP_S and (waiting := backlog.pop(max(now, free_at))):
            free_at = max(now, free_at) + len(waiting.batch) / CAPACITY
            for block in waiting.batch.blocks:
                done[block.source] += len(block)
                ages += [free_at - waiting.arrived] * (block.source not in backpressured)
    return done, np.array(ages), backlog


def test_a_short_burst_loses_nothing():
    done, _, backlog = played({"radar": 10 * CAPACITY}, 0.02)
    assert (done["radar"], backlog.shed) == (0.2 * CAPACITY, {})


@pytest.mark.parametrize("size", [1000, 6 * 2**20])  # the second fills the queue before anything is old
def test_under_lasting_overload_rows_stay_fresh_and_all_are_accounted_for(size):
    done, ages, backlog = played({"radar": 3 * CAPACITY}, 60, size=size)
    assert done["radar"] + backlog.shed["hrrp"] == 3 * CAPACITY * 60
    assert done["radar"] > 0.98 * CAPACITY * 60
    assert np.quantile(ages, 0.99) < 0.25


def test_a_flood_costs_its_sender_and_not_a_quiet_source():
    done, _, _ = played({"flood": 5 * CAPACITY, "quiet": 1000}, 30)
    assert done["quiet"] == 1000 * 30


def test_equal_sources_lose_alike():
    done, _, _ = played(dict.fromkeys("abc", CAPACITY), 10)
    assert list(done.values()) == pytest.approx([done.total() / 3] * 3, rel=0.05)


def test_patient_rows_are_never_too_old_and_do_not_delay_live_ones():
    done, ages, backlog = played({"file": 3 * CAPACITY, "radar": 1000}, 1.5, backpressured=["file"])
    assert (done, backlog.shed) == ({"file": 4.5 * CAPACITY, "radar": 1500}, {})
    assert ages.max() < 0.1


def test_ends_outlive_shedding_and_bytes_are_bounded():
    backlog = Backlog(ServiceConfig(max_queue_mb=1), lambda source: None)
    for _ in range(10):
        backlog.put(Batch([rows("radar", 5), rows("radar", 1, "end")]), 0, 2**18, False)
    assert (backlog.bytes, backlog.shed) == (2**20, {"hrrp": 30})
    assert [block.kind for _ in range(10) for block in backlog.pop(9).batch.blocks] == ["end"] * 10


def flooded(light, flood_s):
    """An engine on a made-up clock, given dear runs of one source, and light rows every 10 ms. Returns their ages."""
    backlog, ages, now = Backlog(ServiceConfig(), lambda source: None), {"ir": [], "hrrp": []}, 0.0
    backlog.costs.byte_s |= {("ir", 1): 0.01, ("hrrp", 1): 1 / CAPACITY}
    arrivals = [(t, rows("camera", 60, "ir")) for t in np.arange(0, 10, flood_s)]
    arrivals = sorted(
        arrivals + [(t, rows("radar", light)) for t in np.arange(0, 10, STEP_S) if light], key=lambda one: -one[0]
    )
    while arrivals or backlog:
        while arrivals and arrivals[-1][0] <= now:
            backlog.put(Batch([arrivals[-1][1]]), arrivals.pop()[0], 1000, False)
        if waiting := backlog.pop(now):
            now += waiting.cost_s
            for block in waiting.batch.blocks:
                ages[block.kind] += [now - waiting.arrived] * len(block)
        elif arrivals:
            now = arrivals[-1][0]
    return ages, backlog


def test_rows_are_shed_by_their_cost_and_not_by_their_number():
    ages, backlog = flooded(10, 0.1)  # the radar sends more rows, and needs a tenth of the engine
    assert (backlog.shed.keys(), backlog.dropped.keys()) == ({"ir"}, {("camera", "shed")})
    assert (len(ages["hrrp"]), max(ages["hrrp"] + ages["ir"]) < 0.5, len(ages["ir"]) > 700) == (10_000, True, True)


def test_a_large_message_that_holds_up_no_other_is_finished():
    ages, backlog = flooded(0, 2)
    assert (len(ages["ir"]), backlog.shed) == (300, {})
