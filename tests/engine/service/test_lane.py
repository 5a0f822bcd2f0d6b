"""Images that are formed beside the loop give what they would in line."""

import os
import signal

import psutil
import pytest

from isar_support import ISAR
from nctr import Block, Engine, Sensor, Subscriber
from nctr.engine.block import Batch
from nctr.tools.recognizers.isar.simulate.pulses import paper_radar_tracks
from support import by_track, finals, receive_until, report, toml


@pytest.fixture(scope="module")
def dwell():
    block = paper_radar_tracks(1, 1).block
    return lambda track, later_s=0: Block("pulses", "radar", track, block.t + later_s, block.columns, block.meta)


def test_a_late_image_takes_no_track_back_in_time(dwell):
    in_line, late = Engine(ISAR), Engine(ISAR, defer_jobs=True)
    for engine in (in_line, late):
        jobs = engine.process(Batch([dwell("1"), *(report("1", t, airliner=0.99) for t in range(4, 40))])).jobs
    assert max(late.process(Batch([job.run() for job in jobs])).t) < 4
    assert list(late.flush()) == list(in_line.flush())


@pytest.mark.parametrize("shards", [1, 2])
def test_a_patient_sender_loses_no_image_however_its_tracks_end(serve, dwell, shards, tmp_path):
    """More images than the lane holds, an id that comes straight back, and tracks that expire by event time."""
    many = [str(number) for number in range(90)]
    blocks = [
        *map(dwell, many),
        Block("end", "radar", many),
        dwell("89"),
        *(dwell(f"t{n}", 100 * n) for n in (1, 2, 3)),
    ]
    blocks.append(Block("end", "radar", "t3"))
    config = toml(tmp_path, "[tracks]\ntime_to_live_s = 60")
    expected = list(Engine(ISAR, config).process(Batch(blocks)))
    service = serve("--model", ISAR, "--shards", shards, "--config", config)
    with Subscriber(service.output) as subscriber, Sensor("radar", service.input, wait=True) as sensor:
        for block in blocks:
            sensor.send_block(block)
        assert by_track(receive_until(subscriber, finals(94))) == by_track(expected)


def test_sigterm_to_every_process_still_gives_final_rows(serve):
    service = serve("--model", ISAR, "--shards", 2)
    with Subscriber(service.output) as subscriber, Sensor("iff", service.input) as sensor:
        sensor.send("evidence", range(8), 0, {"classes": ["airliner"]}, mass=[0.8] * 8)
        receive_until(subscriber, lambda rows: len(rows) == 8)
        for child in psutil.Process(service.process.pid).children():
            os.kill(child.pid, signal.SIGTERM)
        assert service.stop() == 0
        assert len(receive_until(subscriber, finals(8))) == 8
