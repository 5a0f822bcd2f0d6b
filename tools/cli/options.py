"""Options that several commands share."""

import dataclasses
import difflib
import functools
import json
import math
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from nctr.adapters.files.options import ReadOptions, settable
from nctr.engine.recognizers.installed import installed

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(path_type=Path)

seed = click.option("--seed", type=click.IntRange(0, 2**32), default=0, help="The same seed gives the same result.")
cluster = click.option("--cluster", metavar="ADDRESS", help="A Dask scheduler whose workers are to do the work.")
key = click.option("--key", type=FILE, help="A secret key file from `nctr keygen`, if the engine wants one.")


def _read_config(context: click.Context, parameter: click.Parameter, path: Path | None) -> Any:
    from nctr.engine.config import Config

    return path and Config.read(path)


config = click.option("--config", type=FILE, callback=_read_config, help="Settings in a TOML file.")


def _parse_site(context: click.Context, parameter: click.Parameter, text: str | None) -> tuple[float, float] | None:
    from nctr.engine.config import Config

    if text is None:
        return None
    try:
        return Config.parse({"site": [float(part) for part in text.split(",")]}).site
    except ValueError:
        raise click.BadParameter(f"{text!r} is not LAT,LON in degrees, such as 51.5,-0.5") from None


site = click.option(
    "--site", metavar="LAT,LON", callback=_parse_site, help="In degrees; intention is judged against it."
)


def engine(function: Callable[..., None]) -> Callable[..., None]:
    """The options of whatever runs the core, passed on as `config` and as `overrides` of its settings."""

    @click.option("--model", "models", type=FOLDER, multiple=True, help="A bundle; repeatable. Only those given load.")
    @site
    @config
    @functools.wraps(function)
    def command(models: tuple[Path, ...], site: tuple[float, float] | None, **others: Any) -> None:
        overrides: dict[str, Any] = {"models": list(map(str, models))} if models else {}
        if site:
            overrides["site"] = site
        function(overrides=overrides, **others)

    return command


def _pairs(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    return {key.lower(): text for key, text in (_split(pair, parameter, str.partition) for pair in given)}


def _split(pair: str, parameter: click.Parameter, at: Callable[[str, str], tuple[str, str, str]]) -> tuple[str, str]:
    key, equals, text = at(pair, "=")
    if not equals or not key.strip():
        raise click.BadParameter(f"{pair!r} is not {parameter.metavar}")
    return key.strip(), text.strip()


def _parse_offsets(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, float]:
    offsets = {}
    for name, text in (_split(pair, parameter, str.rpartition) for pair in given):  # a name may hold "="
        if name in offsets:
            raise click.BadParameter(f"{name!r} is given twice")
        try:
            offsets[name] = float(text)
        except ValueError:
            offsets[name] = math.nan
        if not math.isfinite(offsets[name]):
            raise click.BadParameter(f"{text!r} is not a finite number of seconds")
    return offsets


def _parse_meta(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, Any]:
    meta, known = {}, settable()
    words = {word for topic in installed().topics.values() for word in topic.words}
    for key, text in _pairs(context, parameter, given).items():
        if key not in known and (close := difflib.get_close_matches(key, known, n=1, cutoff=0.75)):
            raise click.BadParameter(f"no meta {key!r}; did you mean {close[0]!r}?")
        if key not in known:
            click.echo(f"warning: no installed recognizer declares the meta {key!r}", err=True)
        text = text.lower() if key in words else text.replace("-", ",") if key == "band_um" else text
        values = [_value(part.strip()) for part in text.strip("[]").split(",")]
        meta[key] = values if len(values) > 1 or key == "classes" else values[0]
    return meta


def _value(text: str) -> Any:
    for parse in (json.loads, float):
        try:
            return parse(text)
        except ValueError:
            pass
    return text


def reading(function: Callable[..., None]) -> Callable[..., None]:
    """The options of whatever reads files, passed on as `read`."""

    @click.option("--kind", help="What the rows are, such as hrrp, where the file does not say.")
    @click.option("--var", metavar="NAME", help="The array that holds the observations.")
    @click.option("--transpose", is_flag=True, help="The file's observations are its columns.")
    @click.option("--set", "meta", metavar="META=VALUE", multiple=True, callback=_parse_meta, help="Repeatable.")
    @click.option("--labels", metavar="NAME|FILE", help="The array, or the file, that holds the labels.")
    @click.option("--column", "columns", metavar="FIELD=NAME[:UNIT]", multiple=True, callback=_pairs, help="Of a CSV.")
    @functools.wraps(function)
    def command(kind: str | None, **others: Any) -> None:
        from nctr.tools.terminal import note

        def warn(message: str) -> None:
            note(f"warning: {message}")

        given = {name: others.pop(name) for name in ("var", "transpose", "meta", "labels", "columns")}
        kind = kind and kind.lower().rstrip("/")
        if kind not in installed().topics and kind in installed().declarations:  # it stands for the kind that it reads
            kind = installed().declarations[kind].topic.name
        read = ReadOptions(kind, warn=warn, **given)
        function(read=read, **others)
        if read.counts["unreadable"]:
            warn(f"rows left out because they could not be read: {read.counts['unreadable']:,}")

    return command


def _file_or_feed(context: click.Context, parameter: click.Parameter, names: tuple[str, ...]) -> list:
    return [name if "://" in name else FILE.convert(name, parameter, context) for name in names]


def inputs(function: Callable[..., None]) -> Callable[..., None]:
    """Files or live feeds, passed on as `inputs` and `read`. Ctrl-C or SIGTERM ends a feed as if it had run out."""

    @click.argument("inputs", metavar="FILE|FEED...", nargs=-1, required=True, callback=_file_or_feed)
    @click.option("--duration", type=click.FloatRange(0), metavar="S", help="Stop reading live feeds after this long.")
    @click.option(
        "--time-offset", "time_offsets", metavar="NAME=SECONDS", multiple=True, callback=_parse_offsets,
        help="Add this to the times of a source or a file, before files are merged; repeatable.",
    )  # fmt: skip
    @reading
    @functools.wraps(function)
    def command(duration: float | None, time_offsets: dict[str, float], **others: Any) -> None:
        others["read"] = dataclasses.replace(others["read"], time_offsets=time_offsets)
        if any(isinstance(one, str) for one in others["inputs"]):
            stop = others["read"].stop
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGALRM):
                signal.signal(number, lambda *_: stop.set())
            if duration is not None:
                signal.setitimer(signal.ITIMER_REAL, max(duration, 1e-3))
        function(**others)

    return command


def training(function: Callable[..., None]) -> Callable[..., None]:
    """The options of every `nctr train`: `data`, `out`, `seed`, `parents` (the configured classes) and `read`."""

    @click.option("--data", type=FILE, help="A labelled data set.  [default: the simulator]")
    @click.option("--out", type=FOLDER, required=True, metavar="DIR", help="The bundle's folder.")
    @click.option("--config", type=FILE, callback=_read_config, help="Its [classes] give the labels' parents.")
    @seed
    @reading
    @functools.wraps(function)
    def command(config: Any, **others: Any) -> None:
        function(parents=config.classes if config else None, **others)

    return command


resume = click.option("--resume", is_flag=True, help="Go on from where the same command was interrupted.")
