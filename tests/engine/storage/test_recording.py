import io

import pytest

from nctr import Engine, NctrError
from nctr.engine.block import Batch
from nctr.engine.storage.recording import Recorder, Setup, read_recording
from support import report


@pytest.fixture
def recording(tmp_path):
    engine, recorder = Engine([], {"classes": {"a": []}}), Recorder(file := io.BytesIO())
    recorder.write(Setup.of(engine, "", 0))
    for t in range(20):
        recorder.write(Batch([report("1", t, a=0.5)]))
        recorder.flush()
    recorder.finish()
    (tmp_path / "live.mcap").write_bytes(file.getvalue())
    return tmp_path / "live.mcap"


def times(path, warnings):
    return [record.blocks[0].t[0] for record in list(read_recording(path, warnings.append))[1:]]


def test_a_cut_or_damaged_recording_is_read_up_to_the_damage_and_says_so(recording):
    whole, warnings = recording.read_bytes(), []
    assert (times(recording, warnings), warnings) == (list(range(20)), [])
    middle = whole.index(b"evidence", len(whole) // 3)
    for damaged in (whole[:middle], whole[:middle] + b"X" + whole[middle + 1 :], whole[:middle] + b"\xff" * 999):
        recording.write_bytes(damaged)
        found = times(recording, warnings := [])
        assert 2 < len(found) < 20
        assert found == list(range(len(found)))
        assert "read up to record" in warnings[0]


@pytest.mark.parametrize("content", [b"", b"not a recording at all"])
def test_another_file_is_refused(recording, content):
    recording.write_bytes(content)
    with pytest.raises(NctrError, match="not an nctr recording"):
        times(recording, [])
