"""Text is strict UTF-8, so no two ids become one; and a time's zone is heeded, in every reader."""

import json

import numpy as np
import pytest

from nctr import Block, NctrError
from nctr.adapters.files.inputs import read_batches, read_data_set
from nctr.adapters.files.observations import observation_lines
from nctr.adapters.files.options import ReadOptions
from nctr.engine.block import Batch
from nctr.tools.simulators.feed_files import FILES, basestation

LINES = {
    "sbs": lambda track: basestation("ID", 0, 50, 0).rstrip().replace(b"ID", track),
    "jsonl": lambda track: b'{"kind": "hrrp", "t": 0, "x": [1], "track": "%s"}' % track,
}


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("suffix", LINES)
def test_a_line_that_is_not_utf8_is_reported_and_costs_no_other(tmp_path, suffix, line_end):
    tracks = b"a", b"b\xe9", b"b\xe8", "bé".encode()
    (path := tmp_path / f"rows.{suffix}").write_bytes(b"\xef\xbb\xbf" + line_end.join(map(LINES[suffix], tracks)))
    batches = read_batches([path], ReadOptions(warn=(warnings := []).append))
    assert [track for batch in batches for block in batch.blocks for track in block.track] == ["a", "bé"]
    assert [("is not UTF-8" in one, f"line {line}:" in one) for line, one in enumerate(warnings, 2)] == [
        (True, True)
    ] * 2


def test_ids_and_labels_that_are_not_utf8_are_refused(tmp_path):
    with pytest.raises(NctrError, match="not UTF-8"):
        Block("end", "tracker", [b"\xe9", b"\xe8"])
    np.savez(tmp_path / "ids.npz", x=np.ones((2, 8)), track=[b"\xe9", b"\xe8"])
    np.savez(tmp_path / "rows.npz", x=np.ones((2, 8)))
    (tmp_path / "rows_labels.txt").write_bytes(b"caf\xe9\ncaf\xe8\n")
    for name in ("ids.npz", "rows.npz"):
        with pytest.raises(NctrError, match=f"{name}.*not UTF-8"):
            read_data_set(tmp_path / name, ReadOptions("hrrp"))


@pytest.mark.parametrize("moment", ["2026-01-01T00:00:00Z", "2026-01-01T09:00:00+09:00", "2026-01-01T00:00:00"])
def test_an_iso_time_is_the_same_in_every_reader(tmp_path, moment):
    FILES["pulses.sigmf-meta"][0](sigmf := tmp_path / "pulses.sigmf-meta", 2)
    (about := json.loads(sigmf.read_text()))["captures"][0]["core:datetime"] = moment
    sigmf.write_text(json.dumps(about))
    (table := tmp_path / "tracks.csv").write_text(f"time,lat,lon,alt_m\n{moment},50,0,100\n")
    assert [read_data_set(path, ReadOptions()).block.t[0] for path in (sigmf, table)] == [1_767_225_600] * 2


def test_a_column_or_meta_with_one_of_a_rows_own_names_does_not_replace_it_in_json_lines():
    block = Block("ir", "eo", "7", 5.0, {"x": [1], "t": [0], "track": [9]}, {"source": "other", "kind": "end"})
    assert json.loads(next(observation_lines(Batch([block])))) == {
        "kind": "ir",
        "source": "eo",
        "track": "7",
        "t": 5,
        "x": 1,
    }


def test_a_note_that_is_not_utf8_does_no_harm_unless_it_is_read(tmp_path):
    np.savez(tmp_path / "rows.npz", x=np.ones((2, 8)), author=b"Ren\xe9")
    assert read_data_set(tmp_path / "rows.npz", ReadOptions("hrrp")).block.meta == {}
    np.savez(tmp_path / "rows.npz", x=np.ones((2, 8)), scale=b"lin\xe9aire")
    with pytest.raises(NctrError, match=r"scale: .* is not UTF-8"):
        read_data_set(tmp_path / "rows.npz", ReadOptions("hrrp"))


def test_dates_just_after_the_epoch_are_not_times_of_day(tmp_path):
    (table := tmp_path / "t.csv").write_text("time,lat,lon,alt_m\n1970-01-02T09:00,1,0,1\n1970-01-02T23:00,1,0,1\n")
    assert read_data_set(table, ReadOptions()).block.t.tolist() == [118_800, 169_200]


def test_meta_that_json_cannot_hold_is_a_clear_error():
    with pytest.raises(NctrError, match="cannot hold the meta from 'eo'"):
        list(observation_lines(Batch([Block("ir", "eo", "7", 0, {"x": [1]}, {"note": {None: 1}})])))
