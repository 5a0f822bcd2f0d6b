"""The main job on measured range profiles."""

import json

from nctr import Subscriber
from support import finals, json_rows, public_data, receive_until, without_channels


def test_train_serve_send_and_replay(cli, serve, tmp_path):
    train, test = (public_data(f"hrrp-vehicles/{name}.npz") for name in ("train", "test"))
    cli("train", "hrrp", "--data", train, "--out", bundle := tmp_path / "vehicles")
    scores = json.loads(cli("eval", bundle, "--data", test, "--json").out)
    assert scores["accuracy"] >= 0.75
    assert scores["track_accuracy"] >= 34 / 40
    assert scores["declared_right"] >= 28 / 40

    service = serve("--model", bundle, "--record", tmp_path / "live.mcap")
    with Subscriber(service.output) as subscriber:
        cli("send", test, "--kind", "hrrp", "--to", service.input, "--speed", 0)
        live = receive_until(subscriber, finals(40))
    service.stop()
    for source in ((test, "--model", bundle), (tmp_path / "live.mcap",)):
        assert without_channels(json_rows(cli("replay", *source).out)) == live
