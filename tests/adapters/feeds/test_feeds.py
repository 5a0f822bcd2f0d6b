"""ASTERIX, BaseStation and GNU Radio, from files and from servers on loopback."""

import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
import zmq

from nctr import NctrError
from nctr.adapters.feeds import live
from nctr.adapters.files.options import ReadOptions
from nctr.tools.local import wait_for
from nctr.tools.simulators.feed_files import basestation, cat062
from support import json_rows, needs_ipv6, public_data


@pytest.fixture
def converted(cli, tmp_path):
    def convert(path):
        printed = cli("convert", path, "--out", tmp_path / "rows.jsonl")
        return json_rows((tmp_path / "rows.jsonl").read_text()), printed.err

    return convert


@contextmanager
def listening(url, **meta):
    """The blocks that a feed has given so far, and the future of its end."""
    blocks, stop = [], threading.Event()
    batches = live.read_feeds([url], ReadOptions(meta=meta, warn=lambda message: None), stop)
    with ThreadPoolExecutor(1) as pool:
        try:
            yield blocks, pool.submit(lambda: [blocks.extend(batch.blocks) for batch in batches])
        finally:
            stop.set()


def test_cat062_over_midnight_with_a_reused_number_and_a_bad_block(converted, tmp_path):
    blocks = [cat062(7, 86_399, 45, 16), b"\x3e\x00\x05\xff\xff", cat062(7, 1, 45, 16, last=True), cat062(7, 2, 46, 9)]
    (tmp_path / "a.ast").write_bytes(b"".join(blocks))
    rows, said = converted(tmp_path / "a.ast")
    assert [(row["kind"], row["track"], row["t"]) for row in rows] == [
        ("kinematics", "1-2-7", 86_399),
        ("kinematics", "1-2-7", 86_401),
        ("end", "1-2-7", 86_401),
        ("kinematics", "1-2-7", 86_402),
    ]
    found = [rows[0][name] for name in ("lat_deg", "lon_deg", "alt_m", "speed_mps", "heading_deg")]
    assert found == pytest.approx([45, 16, 3048, 100, 90])
    assert f"byte {len(blocks[0])}" in said


def test_the_public_captures_convert_and_cat048_matches_its_reference(converted):
    folder = public_data("asterix")
    assert [len(converted(folder / name)[0]) for name in ("cat062cat065.raw", "cat21_re.ast")] == [2, 2]
    text = (folder / "expected_cat_034_048.txt").read_text()
    pattern = r"RHO: \d+ \(([\d.]+) NM\)\s+THETA: \d+ \(([\d.]+) deg\).*?FlightLevel: -?\d+ \((-?[\d.]+) FL\)"
    expected = np.array(re.findall(pattern, text, re.DOTALL), float) * [1852, 1, 30.48]
    rows = [row for row in converted(folder / "cat_034_048.pcap")[0] if row["kind"] == "kinematics"]
    found = np.array([[row[name] for name in ("range_m", "azimuth_deg", "alt_m")] for row in rows])
    assert len(found) == 126
    assert found[np.lexsort(found.T[1::-1])] == pytest.approx(expected[np.lexsort(expected.T[1::-1])])


@pytest.mark.parametrize("host", ["127.0.0.1", "239.255.75.50"])
def test_asterix_over_udp_and_multicast_on_loopback(host):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        sender.bind(("127.0.0.1", 0))
        sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton("127.0.0.1"))
        sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_TTL, 0)
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as free:
            free.bind(("127.0.0.1", 0))
            port = free.getsockname()[1]
        with listening(f"udp://{host}:{port}?interface=127.0.0.1") as (blocks, _):
            wait_for(lambda: sender.sendto(cat062(7, 100, 45, 16), (host, port)) and blocks)
    assert (blocks[0].track[0], blocks[0].t[0] % 86_400) == ("1-2-7", 100)


@needs_ipv6
def test_each_feed_takes_an_ipv6_address():
    with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as free:
        free.bind(("::1", 0))
        port = free.getsockname()[1]
    with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as sender, listening(f"udp://[::1]:{port}") as (blocks, _):
        sender.bind(("::1", 0))
        wait_for(lambda: sender.sendto(cat062(7, 100, 45, 16), ("::1", port)) and blocks)
    assert blocks[0].track == ["1-2-7"]

    with socket.create_server(("::1", 0), family=socket.AF_INET6) as server:
        server.settimeout(60)
        with listening(f"sbs://[::1]:{server.getsockname()[1]}") as (blocks, _), server.accept()[0] as link:
            link.sendall(basestation("4CA123", 5, 51.5, -0.5))
            assert wait_for(lambda: blocks)[0].track == ["4ca123"]

    with zmq.Context() as context, context.socket(zmq.XPUB) as sink:
        sink.ipv6 = True
        port = sink.bind_to_random_port("tcp://[::1]")
        with listening(f"gnuradio://[::1]:{port}", samples=4, prf_hz=1000) as (blocks, _):
            assert sink.poll(60_000)
            sink.send(np.arange(4).astype("<c8").tobytes())
            assert wait_for(lambda: blocks)[0].columns["x"].tolist() == [[0, 1, 2, 3]]


def test_an_ipv6_multicast_group_is_refused():
    with listening("udp://[ff01::7550]:8600") as (_, ended), pytest.raises(NctrError, match="only IPv4 multicast"):
        ended.result(60)


def test_basestation_joins_split_lines_and_reconnects(monkeypatch):
    monkeypatch.setattr(live, "RETRY_S", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        with listening(f"sbs://127.0.0.1:{server.getsockname()[1]}") as (blocks, _):
            for address in ("4CA123", "4CA124"):
                with server.accept()[0] as link:
                    line = basestation(address, 5, 51.5, -0.5)
                    for part in (b"nonsense\n", line[:30], line[30:]):
                        link.sendall(part)
            wait_for(lambda: len(blocks) == 2)
    assert [(block.track, block.columns["alt_m"][0]) for block in blocks] == [(["4ca123"], 3048), (["4ca124"], 3048)]


def test_gnu_radio_samples_are_cut_into_rows_and_tags_are_explained():
    samples = np.arange(12).astype("<c8")
    with zmq.Context() as context, context.socket(zmq.XPUB) as sink:
        port = sink.bind_to_random_port("tcp://127.0.0.1")
        with listening(f"gnuradio://127.0.0.1:{port}", samples=4, prf_hz=1000) as (blocks, ended):
            assert sink.poll(60_000)
            for part in (samples[:5], samples[5:]):
                sink.send(part.tobytes())
            wait_for(lambda: sum(map(len, blocks)) == 3)
            sink.send(b"\xf0\x5f\x01" + bytes(16) + samples.tobytes())
            with pytest.raises(NctrError, match="Pass Tags"):
                ended.result(60)
    assert np.array_equal(np.vstack([block.columns["x"] for block in blocks]), samples.reshape(3, 4))
