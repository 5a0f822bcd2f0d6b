"""One HTML file that shows a run and needs no network. The data is embedded, and a small script draws it."""

import base64
import hashlib
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any

import msgspec

from nctr.engine.storage.atomic import whole_file
from nctr.tools.console.history import History


def write_report(
    path: Path,
    title: str,
    history: History,
    truth: Mapping[str, str] | None = None,
    scores: dict[str, Any] | None = None,
) -> None:
    tracks = [one.summary() | {"truth": (truth or {}).get(one.name)} for one in history.lives]
    data = {"title": title, "tracks": tracks, "left_out": history.left_out, "site": history.site, "scores": scores}
    page, style, script = (
        resources.files(__package__).joinpath(f"page.{part}").read_text("utf-8") for part in ("html", "css", "js")
    )
    html = Template(page).substitute(
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=msgspec.json.encode(data).decode().replace("<", "\\u003c"),  # so that no id can close the element
    )
    with whole_file(path) as file:
        file.write(html.encode())
