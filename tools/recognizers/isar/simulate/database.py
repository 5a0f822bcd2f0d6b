"""The database of Jung and Ha (2020): perfect, lost-scatterer and JEM images on the paper's grid.

    set       turn rates (rad/s)   aspects       parts lost               images a type
    perfect   0.01 to 0.15, 8      every 5 deg   none                     1,152
    lost      0.01 to 0.13, 5      every 10 deg  front, rear, left        1,080
    jem       the same             the same      none, front, rear, left  1,440

Each count includes a twin of every image with salt-and-pepper noise. Four types make 14,688 images.
"""

import functools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from nctr.adapters.files.datasets import DataSet
from nctr.tools.recognizers.isar.simulate.dwells import Conditions, Encounter
from nctr.tools.recognizers.isar.simulate.echoes import AIRLINER_ROTOR, FIGHTER_ROTOR, Flight, Sounding
from nctr.tools.recognizers.isar.simulate.images import Picture, data_set, in_parallel, picture
from nctr.tools.simulators.aircraft import Airframe, nominal_airframe
from nctr.tools.simulators.outlines import TYPES

SETS = ("perfect", "lost", "jem")
_SALT_AND_PEPPER = 0.02  # the share of pixels; the paper gives none
_JEM_DB = -8.0
_LONGEST_FIGHTER_M = 25.0


class Case(NamedTuple):
    set: int
    label: str
    turn_rad_s: float
    aspect_deg: float
    lost: str


def grid(names: list[str]) -> list[Case]:
    fine = [(0.01 + 0.02 * rate, aspect) for rate in range(8) for aspect in range(0, 360, 5)]
    coarse = [(0.01 + 0.03 * rate, aspect) for rate in range(5) for aspect in range(0, 360, 10)]
    halves = ("front", "rear", "left")
    sets = zip((fine, coarse, coarse), (("",), halves, ("", *halves)))
    return [
        Case(number, label, *view, lost)
        for number, (views, losses) in enumerate(sets)
        for label in names
        for view in views
        for lost in losses
    ]


def database(seed: int, added: Mapping[str, Airframe] | None = None, every: int = 1) -> DataSet:
    """The images, with each one's `set` (an index of SETS), turn rate and aspect. `every` thins the grid.

    An image and its noisy twin are one track, so that no split parts them.
    """
    airframes = {name: nominal_airframe(name) for name in TYPES} | dict(added or {})
    cases = grid(list(airframes))[::every]
    clean = in_parallel(functools.partial(_picture, airframes, seed), list(enumerate(cases)), "images")
    data = data_set((one for one in clean for _ in range(2)), looks=2)
    columns = data.block.columns
    columns["x"][1::2] = salt_and_pepper(columns["x"][1::2], np.random.default_rng(seed))
    for name in ("set", "turn_rad_s", "aspect_deg"):
        columns[name] = np.repeat([getattr(case, name) for case in cases], 2)
    return data


def salt_and_pepper(chips: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    draw = rng.random(chips.shape, np.float32) / _SALT_AND_PEPPER
    return np.where(draw < 1, np.uint8(255) * (draw < 0.5), chips)


def _picture(airframes: Mapping[str, Airframe], seed: int, numbered: tuple[int, Case]) -> Picture:
    number, case = numbered
    airframe = airframes[case.label]
    rotor = FIGHTER_ROTOR if np.ptp(airframe.position_m[:, 0]) < _LONGEST_FIGHTER_M else AIRLINER_ROTOR
    conditions = Conditions(lost=case.lost, rotor=rotor if SETS[case.set] == "jem" else None, jem_db=_JEM_DB)
    encounter = Encounter(airframe, Sounding(), Flight(case.aspect_deg, case.turn_rad_s), conditions)
    return picture(encounter, case.label, np.random.default_rng([seed, number]))
