"""Evidence over time and across sources, through `Engine`."""

import itertools

import numpy as np
import pytest

from nctr import Block, Engine
from nctr.tools.recognizers.hrrp import scattering
from nctr.tools.recognizers.hrrp import simulate as hrrp
from nctr.tools.recognizers.hrrp.scattering import add_noise
from nctr.tools.simulators import midcourse
from support import HRRP, profiles, public_data, report

CLASSES = {"abc": ["a", "b", "c"], "d": []}


def engine_for(**settings):
    return Engine([], {"classes": CLASSES, **settings})


def last(engine, *blocks):
    return [row for block in blocks for row in engine.process(block)][-1]


def reports(t, source="iff", **mass):
    return Block(
        "evidence", source, "1", t, {"mass": np.tile(list(mass.values()), (len(t), 1))}, {"classes": list(mass)}
    )


def beliefs(engine, track="1"):
    """Of every node, where the track has one channel."""
    (channel,) = engine.explain(track)["channels"]
    return engine.tree.gather(np.array([channel["mass"].get(name, 0) for name in engine.tree.names]))


def test_a_first_report_enters_as_given():
    row = last(engine_for(), report("1", 0, abc=0.8))
    assert (row["label"], row["belief"], row["plausibility"], row["conflict"]) == ("abc", 0.8, 1, 0)
    assert row["probability"] == pytest.approx(dict.fromkeys("abc", 0.8 / 3 + 0.05) | {"d": 0.05})


def test_certainty_is_floored_so_that_no_class_is_vetoed_for_good():
    engine = engine_for()
    assert last(engine, report("1", 0, a=1.0))["belief"] == 0.999
    assert last(engine, reports(np.arange(1, 60.0), b=0.9))["label"] == "b"


def test_two_sources_follow_dempsters_rule():
    row = last(engine_for(), report("1", 0, "one", a=0.6, b=0.1), report("1", 0, "two", a=0.7, d=0.1))
    assert row["conflict"] == pytest.approx(0.06 + 0.07 + 0.01)
    assert (row["label"], row["belief"]) == ("a", pytest.approx((0.42 + 0.12 + 0.21) / 0.86))


@pytest.mark.parametrize("rule", ["dempster", "yager", "murphy"])
def test_the_order_of_sources_does_not_matter(rule):
    given = [report("1", 0, "x", a=0.8), report("1", 0, "y", a=0.5, abc=0.3), report("1", 0, "z", b=0.6)]
    rows = [last(engine_for(fusion={"rule": rule}), *order) for order in itertools.permutations(given)]
    assert all(row["probability"] == pytest.approx(rows[0]["probability"], abs=1e-8) for row in rows)


def test_yager_gives_conflict_to_ignorance_and_murphy_averages():
    given = report("1", 0, "x", a=0.9), report("1", 0, "y", d=0.5)
    yager, murphy = (last(engine_for(fusion={"rule": rule}), *given) for rule in ("yager", "murphy"))
    assert yager["probability"]["b"] == pytest.approx((0.45 + 0.05) / 4)
    assert murphy["probability"]["b"] == pytest.approx(0.3**2 / (1 - 2 * 0.45 * 0.25) / 4)


def test_zadehs_paradox_is_unknown():
    row = last(engine_for(), report("1", 0, "x", a=0.99, b=0.01), report("1", 0, "y", c=0.99, b=0.01))
    assert (row["label"], row["conflict"] > 0.99, row["disagreement"] > 0.9) == ("unknown", True, True)


def test_sources_that_say_the_same_conflict_but_do_not_disagree():
    row = last(engine_for(), *(report("1", 0, source, a=0.5, b=0.4) for source in "xy"))
    assert (row["conflict"], row["disagreement"]) == (pytest.approx(0.4), 0)


def test_a_sources_reliability_discounts_it_however_often_it_speaks():
    engine = engine_for(sources={"iff": {"reliability": 0.8}})
    assert last(engine, reports(np.arange(100) / 10, a=0.99))["belief"] == pytest.approx(0.792)


def test_a_quiet_source_fades_by_its_half_life():
    for settings, age_s in (({}, 10), ({"sources": {"iff": {"half_life_s": 25}}}, 25)):
        engine = engine_for(**settings)
        given = report("1", 0, a=0.99), report("1", 500, "other", d=0.0), report("1", 500 + age_s, "other", d=0.0)
        assert last(engine, *given)["belief"] == pytest.approx(0.9)
        assert [one["age_s"] for one in engine.explain("1")["channels"]] == [age_s, 0]


def test_a_label_is_held_below_the_threshold_that_declares_it():
    engine, seen = engine_for(fusion={"half_life_s": 0.001}), []
    for t, mass in enumerate([0.7, 0.75, 0.7, 0.64, 0.7]):
        seen.append(last(engine, report("1", t, a=mass, abc=0.2))["label"])
    assert seen == ["abc", "a", "a", "abc", "abc"]


def test_a_report_sent_a_thousand_times_counts_once():
    rng = np.random.default_rng(0)
    block = reports(np.arange(1000) / 1000, a=0.4, b=0.35)
    block.columns["mass"] *= 1 + 0.01 * rng.standard_normal((1000, 2))
    probability = engine_for().process(block).probability
    assert np.abs(probability - probability[0]).max() < 0.01


@pytest.mark.parametrize("noise", ["of each cell", "of the peak"])
def test_a_profile_sent_a_thousand_times_adds_at_most_a_tenth(simulated, noise):
    rng, engine = np.random.default_rng(0), Engine(HRRP)
    for x in simulated.block.columns["x"][::20]:
        level = 0.01 * (x if noise == "of each cell" else x.max())
        repeats = x + level * rng.standard_normal((1000, len(x)))
        engine.process(profiles(repeats[:1], t=[0]))
        once = beliefs(engine)
        engine.process(profiles(repeats[1:], t=np.arange(1, 1000) / 1000))
        assert (beliefs(engine) - once).max() <= 0.1
        engine.flush()


def test_changing_profiles_add_up_and_sending_them_faster_does_not():
    def looks(rate_hz):
        t, engine = np.arange(0, 1, 1 / rate_hz), Engine(HRRP)
        apart_m = np.column_stack([0 * t, 1 + 2 * t])  # two points that draw apart
        x = np.abs(scattering.profiles(apart_m, np.ones_like(apart_m)))
        engine.process(profiles(x, t=t))
        return engine.explain("1")["channels"][0]["looks"]

    assert looks(100) > 5
    assert looks(5000) < 1.5 * looks(500)


def test_more_looks_give_more_belief(simulated):
    results = Engine(HRRP).process(simulated.block)
    right = (results.probability * Engine(HRRP).tree.leaves_under(simulated.label)).sum(axis=1).reshape(-1, 20)
    assert right[:, -1].mean() > right[:, 0].mean() + 0.05


def test_after_400_seconds_of_one_class_another_wins_in_the_stated_time():
    engine = engine_for()
    assert last(engine, reports(np.arange(0, 400, 0.1), a=0.9))["label"] == "a"
    results = engine.process(reports(np.arange(400, 440, 0.1), b=0.9))
    ahead = results.probability[:, 1] > results.probability[:, 0]
    assert ahead[results.t >= 410].all()
    assert set(np.array(results.label)[results.t >= 430]) == {"b"}


def test_a_track_whose_object_changes_recovers_in_the_stated_time():
    rng, engine = np.random.default_rng(1), Engine(HRRP)
    for label, start_s, stop_s in (("bus", 0, 400), ("sphere_decoy", 400, 430)):
        t = np.arange(start_s, stop_s, 0.1)
        assert last(engine, profiles(add_noise(hrrp.track_profiles(label, t, rng), 20, rng), t=t))["label"] == label


def test_many_looks_seldom_give_an_unlisted_fighter_a_type():
    rng, engine = np.random.default_rng(5), Engine(HRRP)
    engine.process(hrrp.noisy(hrrp.clean_tracks(["fighter"], 30, 40, rng), (5, 25), rng).block)
    assert np.isin(engine.flush().label, ["fighter", "aircraft"]).mean() >= 0.8


def test_five_hundred_classes():
    engine = Engine([], {"classes": {f"g{group}": [f"c{group}.{n}" for n in range(25)] for group in range(20)}})
    row = last(engine, report("1", 0, "x", g7=0.9), report("1", 0, "y", **{"c7.3": 0.8}))
    assert (row["label"], row["belief"], len(row["probability"])) == ("c7.3", pytest.approx(0.8), 500)


def test_explain_gives_each_channel_and_a_final_row_the_same(simulated):
    engine = Engine([HRRP], explain_finals=True)
    engine.process(profiles(simulated.block.columns["x"][:20]))
    engine.process(reports([1.9, 3.9], midcourse=0.5))
    state = engine.explain(1)
    radar, iff = state["channels"]
    assert (radar["source"], radar["kind"], radar["age_s"], radar["model"][:5]) == ("radar", "hrrp", 2, "hrrp@")
    assert sum(radar["mass"].values()) == pytest.approx(1, abs=1e-4)
    assert (iff["model"], iff["mass"]) == (None, {"unknown": 0.5, "midcourse": 0.5})
    assert list(engine.flush()) == [state | {"final": True}]
    with pytest.raises(KeyError):
        engine.explain(1)


def final_labels(x, frames, **meta):
    engine = Engine()
    rows = np.arange(len(x))
    assert not engine.process(profiles(x, rows // frames, rows % frames / 10, **meta)).rejected
    return set(engine.flush().label)


@pytest.mark.parametrize("frames", [5, 200])
def test_noise_and_flat_profiles_end_unknown(frames):
    rng, shape = np.random.default_rng(0), (2000, 256)
    noise = rng.standard_normal(shape) + 1j * rng.standard_normal(shape)
    for x in (noise, np.abs(noise.real), rng.random(shape), np.ones(shape), np.zeros(shape), 1 + 0.01 * noise.real):
        assert final_labels(x, frames) == {"unknown"}


def test_the_measured_airplane_never_ends_as_a_midcourse_class():
    import scipy.io

    spectra = scipy.io.loadmat(public_data("isar/turntable_airplane.mat"))["Sig"].T
    whole = np.fft.fftshift(np.fft.ifft(spectra), axes=1)
    centred = np.roll(whole, 250 - np.abs(whole).mean(axis=0).argmax(), axis=1)
    labels = set()
    for frames in (10, 300):
        labels |= final_labels(centred[:, 122:378], frames)
        labels |= final_labels(np.fft.ifft(spectra[:, :256]), frames)
        for cell_m in (0.05, 0.1, 0.15, 0.3):  # it is a scale model, so any of these may be claimed for it
            labels |= final_labels(whole, frames, cell_m=cell_m)
    assert not labels & {"midcourse", "decoy", *midcourse.CLASSES}
    (rejection,) = Engine(HRRP).process(profiles(whole, cell_m=0.0117)).rejected  # its true cell size
    assert "accepts 256 cells of 0.15 m" in rejection.message
