"""Real civil flights, with the site in the middle of each file's traffic. With -s this prints the docs' figures."""

from collections import Counter

import numpy as np
import pytest

from kinematics_support import CHAFF, INTENT, by_time
from nctr import Block, Engine
from nctr.adapters.files.inputs import read_data_set
from nctr.adapters.files.options import ReadOptions
from support import json_rows, public_data

HOSTILE = ("attack", "penetration", "jamming", "feint")
GROUPS = ("enroute.csv", "opensky_states.csv", "calibration", "surveys", "gliders", "noisy")


def as_recorded(columns, rng):
    return columns


def with_rcs_and_quiet_emitters(columns, rng):
    """Swerling's first case, about a mean that suits the flight's speed."""
    mean_m2 = 30.0 if np.nanmedian(columns["speed_mps"]) > 130 else 3.0
    rows = len(columns["alt_m"])
    quiet = dict.fromkeys(("air_radar", "ground_radar", "jamming"), np.zeros(rows))
    return columns | quiet | {"rcs_m2": rng.exponential(mean_m2, rows)}


def positions_alone(columns, rng):
    return {name: columns[name] for name in ("lat_deg", "lon_deg", "alt_m")}


@pytest.fixture(scope="module")
def recorded():
    """Each group's files."""
    paths = {name: public_data(f"flights/{name}") for name in GROUPS}
    files = {name: sorted(path.glob("*.csv")) or [path] for name, path in paths.items()}
    options = ReadOptions(warn=lambda _: None)
    return {name: [by_time(read_data_set(path, options).block) for path in some] for name, some in files.items()}


def declared(blocks, change):
    """How many rows had each intention, and each label."""
    intents, labels = Counter(), Counter()
    for block in blocks:
        site = [float(np.median(block.columns[name])) for name in ("lat_deg", "lon_deg")]
        columns = change(block.columns, np.random.default_rng(0))
        results = Engine([INTENT, CHAFF], {"site": site}).process(
            Block(block.kind, "adsb", block.track, block.t, columns)
        )
        intents.update(np.array(results.intent)[~results.final].tolist())
        labels.update(results.label)
    return intents, labels


def share(intents, *names):
    return sum(intents[name] for name in names) / intents.total()


@pytest.mark.parametrize(
    ("change", "most"), [(as_recorded, 0.005), (with_rcs_and_quiet_emitters, 0.005), (positions_alone, 0.01)]
)
def test_civil_flights_are_in_transit_and_are_neither_chaff_nor_in_space(recorded, change, most):
    found = {name: declared(blocks, change) for name, blocks in recorded.items()}
    found["all"] = tuple(sum(counts, Counter()) for counts in zip(*found.values()))
    print(f"\n{change.__name__}: rows, hostile, transit, unknown")
    for name, (intents, _) in found.items():
        shares = (share(intents, *names) for names in (HOSTILE, ["transit"], ["unknown"]))
        print(f"{name:20} {intents.total():6}", *(f"{one:7.2%}" for one in shares))
    assert all(share(intents, *HOSTILE) < most for intents, _ in found.values())
    assert share(found["enroute.csv"][0], "transit") >= 0.8
    assert set(found["all"][1]) == {"unknown"}


@pytest.mark.parametrize(("name", "site"), [("noisy_landing", "47.5,8.5"), ("noisy_time_issue", "44,0")])
def test_a_noisy_file_replays_to_its_end(cli, name, site):
    path = public_data(f"flights/noisy/{name}.csv")
    rows = json_rows(cli("replay", path, "--site", site, "--model", INTENT, "--model", CHAFF).out)
    assert len(rows) > 0.8 * len(path.read_text().splitlines())
    assert rows[-1]["final"]
