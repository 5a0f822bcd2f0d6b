"""CSV as people save it."""

import csv

import numpy as np
import pytest

from nctr import NctrError
from nctr.adapters.files.inputs import read_data_set
from nctr.adapters.files.options import ReadOptions
from nctr.engine.recognizers.kinematics.fixes import GEODETIC, OPTIONAL
from support import json_rows, public_data

CLEAN = "track_id,time,lat,lon,altitude_m\nA,1768348800,51.5,-0.25,3048\nA,1768348810,51.75,-0.5,1524\n"


@pytest.fixture
def read(tmp_path):
    def read(text, warn=pytest.fail, **options):
        (tmp_path / "a.csv").write_text(text)
        return read_data_set(tmp_path / "a.csv", ReadOptions(warn=warn, **options))

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeffExport of 14 January\r\n\r\n" + CLEAN.upper().replace("\n", "\r\n,,,,\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("1768348800", "14 Jan 2026 12:00 AM").replace("1768348810", "1/14/2026 0:00:10"),
        'ID,Timestamp,Latitude,Longitude,Altitude (ft)\nA,2026-01-14T00:00:00Z,51.5,-0.25,"10,000"\n'
        'A,2026-01-14 01:00:10+01:00,51.75,-0.5,"5,000"\n',
        "id,date,time,lat,lon,alt_km\nA,14/01/2026,00:00:00,51.5,-0.25,3.048\nA,14/01/2026,00:00:10,51.75,-0.5,1.524\n",
    ],
)
def test_tracks_however_they_are_saved(read, text):
    block = read(text).block
    assert (block.kind, block.track, block.t.tolist()) == ("kinematics", ["A", "A"], [1768348800, 1768348810])
    found = [block.columns[name] for name in ("lat_deg", "lon_deg", "alt_m")]
    assert np.array(found) == pytest.approx(np.array([[51.5, 51.75], [-0.25, -0.5], [3048, 1524]]))


def test_a_unit_and_the_order_of_a_date_are_never_guessed(read):
    bare = CLEAN.replace("altitude_m", "altitude")
    with pytest.raises(NctrError, match="altitude does not say its unit"):
        read(bare)
    assert read(bare, columns={"alt_m": "altitude:ft"}).block.columns["alt_m"][0] == pytest.approx(3048 * 0.3048)
    with pytest.raises(NctrError, match="dmy"):
        read("id,time,lat,lon,alt_m\nA,01/02/2026 10:00,51.5,0.5,0\n")


def test_a_bad_row_is_reported_with_its_line_and_the_rest_goes_through(read):
    warnings = []
    assert len(read(CLEAN + "A,1768348820,north,0,0\nA,1\nB,1768348830,50.5,0,0\n", warnings.append).block) == 3
    assert sorted(warning.split(", ")[1][:6] for warning in warnings) == ["line 4", "line 5"]


def test_profiles_with_and_without_headings(read):
    for text in (
        "label,x0,x1,x2\ntank,1.5,2,7\njeep,4,5.5,0\n",
        "1.5,2,7,tank\n4,5.5,0,jeep\n",
        "x1,x10,x2,label,note\n1.5,7,2,tank,1;\n4,0,5.5,jeep,\n",
        "class,0.5 m,0 m,-0.5 m\ntank,7,2,1.5\njeep,0,5.5,4\n",
    ):
        data = read(text, kind="hrrp")
        assert (data.block.columns["x"].tolist(), data.label.tolist()) == ([[1.5, 2, 7], [4, 5.5, 0]], ["tank", "jeep"])


def test_infrared_with_a_column_for_each_band(read):
    block = read("track,t,5-7 um,8-12 um\n1,0,2.5,3.5\n1,0.01,,4.5\n").block
    assert (block.kind, block.columns["x"].tolist()) == ("ir", [2.5, 3.5, 4.5])
    assert block.columns["band_um"].tolist() == [[5, 7], [8, 12], [8, 12]]


def test_every_public_flight_converts_and_opensky_needs_only_a_site(cli, tmp_path):
    for path in public_data("flights").rglob("*.csv"):
        cli("convert", path, "--out", tmp_path / "flight.npz")
        assert len(np.load(tmp_path / "flight.npz")["t"]) > 100
    rows = json_rows(cli("replay", public_data("flights/opensky_states.csv"), "--site", "51.5,-0.5").out)
    assert len({row["track"] for row in rows}) == 84


def test_an_id_stays_text_in_a_csv_of_results(cli, tmp_path):
    line = '{{"track": "{}", "t": 0, "classes": ["bus"], "mass": [0.9]}}\n'
    (tmp_path / "in.jsonl").write_text("".join(map(line.format, ["=1+1", "@A1", "-7", "a,b"])))
    cli("replay", tmp_path / "in.jsonl", "--out", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open() as file:
        assert [row["track"] for row in csv.DictReader(file)][:4] == ["'=1+1", "'@A1", "-7", "a,b"]


def test_a_track_table_can_hold_every_field_that_the_engine_reads(read):
    text = ",".join(["t", *GEODETIC, *OPTIONAL]) + "\n" + ",".join(["1"] * (4 + len(OPTIONAL))) + "\n"
    assert {name: column[0] for name, column in read(text).block.columns.items()} == dict.fromkeys(
        GEODETIC | OPTIONAL, 1
    )
