"""compose.yaml's service, in namespaces that stand in for Docker, with keys made as the docs say."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
import yaml

import nctr
from nctr import Sensor, Subscriber
from nctr.tools.local import FREE_PORTS, wait_for
from support import HRRP, ROOT, report

pytestmark = pytest.mark.slow
SERVICE = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"]["nctr"]
UID = int(re.search(r"--uid (\d+)", (ROOT / "deploy/Dockerfile").read_text())[1])
OPERATOR = 7551  # who runs `nctr keygen` on the host
UNSHARE = "unshare", "--mount", "--pid", "--fork", "--kill-child"


@pytest.fixture
def host(tmp_path):
    """A folder with a copy of deploy/, which belongs to the operator."""
    has_tools = os.geteuid() == 0 and shutil.which("unshare") and shutil.which("setpriv")
    if not has_tools or subprocess.run([*UNSHARE, "true"], capture_output=True).returncode:
        pytest.skip("it takes root, util-linux and the right to make namespaces")
    (tmp_path / "host/deploy/keys").mkdir(parents=True)
    shutil.copy(ROOT / "deploy/nctr.toml", tmp_path / "host/deploy")
    subprocess.run(["chown", "-R", str(OPERATOR), tmp_path / "host"], check=True)
    return tmp_path / "host"


def confined(host, uid, mounts, *arguments):
    """The command that runs nctr as process 1, on a read-only root with this Python and the (source, target, mode)s."""
    (root := host.parent / "root").mkdir(exist_ok=True)
    system = ["/usr", "/bin", "/lib", "/lib64", sys.base_prefix, sys.prefix, ROOT, Path(nctr.__file__).parents[1]]
    lines = [f"mount -t tmpfs -o mode=755 none {root}", f"cd {root}", "mkdir dev proc tmp", "mount --rbind /dev dev"]
    lines += ["mount -t proc none proc", "mount -t tmpfs none tmp"]
    for source, target, mode in [*((one, one, "ro") for one in system if os.path.exists(one)), *mounts]:
        make = f"mkdir -p .{target}" if os.path.isdir(source) else f"mkdir -p .{Path(target).parent}; touch .{target}"
        lines += [make, f"mount --bind -o {mode} {source} .{target}"]
    user = f"setpriv --reuid {uid} --regid {uid} --clear-groups --bounding-set -all --no-new-privs"
    command = shlex.join([sys.executable, "-P", "-m", "nctr", *map(str, arguments)])
    lines += [f"mount -o remount,ro {root}", "umask 077", f"exec chroot . {user} {command}"]
    return [*UNSHARE, "sh", "-ec", "\n".join(["umask 022", *lines])]


def follow_the_docs(host, peers, skip):
    """Run the docs' commands for these peers, less those that start with `skip`."""
    (commands,) = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.DOTALL)
    for line in commands.replace("radar console", peers).splitlines():
        if line.startswith("nctr ") and not line.startswith(skip):
            command = confined(host, OPERATOR, [(host / "deploy", "/deploy", "rw")], *line.split()[1:])
            subprocess.run(command, check=True, capture_output=True)
        elif not line.startswith(skip):
            subprocess.run(line.removeprefix("sudo ").split(), cwd=host, check=True)


@contextmanager
def container(host):
    """Gives nctr's process, and a function that waits for a line of its log."""
    assert SERVICE["read_only"]
    mounts = []
    for source, target, *mode in (volume.split(":") for volume in SERVICE["volumes"]):
        if not source.startswith("./"):  # a named volume, which is owned as the Dockerfile made its folder
            (source := host.parent / source).mkdir(mode=0o700, exist_ok=True)
            os.chown(source, UID, UID)
        mounts.append((host / "deploy" / source, target, *(mode or ["rw"])))
    command = confined(host, UID, mounts, *SERVICE["command"], *FREE_PORTS, "--model", HRRP)
    environment = os.environ | {"NUMBA_CACHE_DIR": "/var/cache/nctr"}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as outer:

        def logged(text):
            lines = []
            for line in outer.stderr:
                if text in line:
                    return json.loads(line) if line.startswith("{") else line
                lines.append(line)
            pytest.fail("".join(lines))

        try:
            yield lambda: wait_for(psutil.Process(outer.pid).children)[0], logged
        finally:
            outer.kill()


def works(ready, key=None):
    with Subscriber(ready["output"], key=key) as subscriber, Sensor("iff", ready["input"], key=key) as sensor:
        sensor.send_block(report(track := str(key)[-30:], 0, bus=1))
        return subscriber.receive(60).track == [track]


def test_it_runs_without_keys_and_then_with_keys_that_are_added_and_withdrawn(host):
    keys, config = host / "deploy/keys", host / "deploy/nctr.toml"
    with container(host) as (process, logged):
        assert works(logged('"ready"'))
        assert process().uids().effective == UID
        process().terminate()
        logged('"stopped"')

    config.write_text(re.sub(r"(?m)^# (\[security|key =)", r"\1", config.read_text()))
    follow_the_docs(host, "radar console", skip="sudo")
    with container(host) as (_, logged):
        assert f"cannot read /etc/nctr/keys/engine.key_secret as user {UID}" in logged("error: ")

    follow_the_docs(host, "", skip="nctr")
    with container(host) as (process, logged):
        ready = logged('"ready"')
        assert works(ready, keys / "radar.key_secret")
        with Subscriber(ready["output"], key=keys / "console.key_secret"):
            follow_the_docs(host, "later", skip="sudo")
            (keys / "allowed/console.key").unlink()
            process().send_signal(signal.SIGHUP)
            assert logged("key withdrawn").items() >= {"key": "console", "links": 1}.items()
        assert works(ready, keys / "later.key_secret")
