"""Every setting, declared once. Parsing, checks and the reference page all come from here."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, field, inspect
from msgspec.structs import replace

from nctr.engine.errors import NctrError, suggest

YEAR_S = 3.2e7
HALF_LIFE_S, TIME_TO_LIVE_S = 10.0, 60.0  # unless they are set, or a source is slow
FIRST_WAIT_S, LONGEST_WAIT_S = 300.0, 900.0  # for a source that may yet prove slow, and for one that has
MAX_PREFIX = 64  # characters


_Seconds = Annotated[float, Meta(gt=0, le=YEAR_S)]


class _Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class FusionConfig(_Section, frozen=True):
    rule: Annotated[
        Literal["dempster", "yager", "murphy"],
        Meta(description="How a track's channels are combined: `dempster`, `yager` or `murphy`."),
    ] = "dempster"
    half_life_s: Annotated[
        _Seconds | None,
        Meta(description="Evidence loses half its weight in this long. Unset, 10 s or a slower source's revisit time."),
    ] = None
    declare_belief: Annotated[
        float, Meta(gt=0.5, le=1, description="A class is declared when its belief reaches this.")
    ] = 0.75
    hysteresis: Annotated[
        float,
        Meta(ge=0, le=0.5, description="A declared class is kept until it falls this far below, or to 0.5."),
    ] = 0.1


class TracksConfig(_Section, frozen=True):
    time_to_live_s: Annotated[
        _Seconds | None,
        Meta(description="A track ends when nothing has fed it for this long. Unset, 60 s, or more for a slow source."),
    ] = None
    max_tracks: Annotated[
        int, Meta(ge=1, le=10**8, description="Beyond this many live tracks, the longest quiet one ends.")
    ] = 200_000

    @property
    def waits_s(self) -> tuple[float, float, float]:
        """For a silent track: the least, that while its source's revisit time is not known, and the most."""
        given_s = self.time_to_live_s
        return (TIME_TO_LIVE_S, FIRST_WAIT_S, LONGEST_WAIT_S) if given_s is None else (given_s, given_s, given_s)


class SourceConfig(_Section, frozen=True):
    reliability: Annotated[
        float, Meta(ge=0, le=1, description="The share of this source's evidence that is believed.")
    ] = 1.0
    half_life_s: Annotated[_Seconds | None, Meta(description="Replaces `fusion.half_life_s` for this source.")] = None
    id_prefix: Annotated[
        str, Meta(max_length=MAX_PREFIX, description="Put before its track ids, to keep them apart from others'.")
    ] = ""


_UNLISTED = SourceConfig()


class ServiceConfig(_Section, frozen=True):
    input: Annotated[str, Meta(description="Where sensors connect.")] = "tcp://127.0.0.1:7550"
    output: Annotated[str, Meta(description="Where subscribers connect.")] = "tcp://127.0.0.1:7551"
    metrics: Annotated[str, Meta(description="`HOST:PORT` of the HTTP server.")] = "127.0.0.1:7552"
    max_wait_s: Annotated[
        float,
        Meta(gt=0, le=YEAR_S, description="A burst may queue for this long. After that, rows a tenth as old are shed."),
    ] = 0.3
    max_queue_mb: Annotated[
        float, Meta(gt=0, le=1e6, description="Beyond this much queued input, the oldest rows are shed.")
    ] = 256.0
    state: Annotated[
        str | None, Meta(description="A folder for snapshots of the tracks, from which a restart resumes.")
    ] = None
    recording_mb: Annotated[
        float, Meta(gt=0, le=1e9, description="A recording goes on in a new file after this many megabytes of rows.")
    ] = 1024.0
    recording_reserve_mb: Annotated[
        Annotated[float, Meta(ge=0, le=1e9)] | None,
        Meta(description="Recording leaves this free, and room for snapshots. Unset, 10% of the disk, up to 256."),
    ] = None
    recording_keep_mb: Annotated[
        Annotated[float, Meta(gt=0, le=1e9)] | None,
        Meta(description="A recording's oldest parts are deleted beyond this size, or to make room. Unset, none is."),
    ] = None
    shards: Annotated[
        Annotated[int, Meta(ge=1, le=256)] | None,
        Meta(description="Processes to spread tracks over. Unset, one, or one for each of a cluster's workers."),
    ] = None
    cluster: Annotated[str | None, Meta(description="A Dask scheduler that places and restarts the shards.")] = None
    link: Annotated[
        str, Meta(description="Where shards connect; for a cluster, an address that its workers can reach.")
    ] = "tcp://127.0.0.1:*"


class SecurityConfig(_Section, frozen=True):
    key: Annotated[str | None, Meta(description="The engine's secret key file. With it, peers need keys too.")] = None
    allowed: Annotated[
        str | None, Meta(description="The folder of peers' public keys. Unset, `allowed` beside `security.key`.")
    ] = None
    network_is_trusted: Annotated[
        bool, Meta(description="Allows listening beyond loopback without keys: anyone there can then send and read.")
    ] = False


class Config(_Section, frozen=True):
    models: Annotated[
        list[str] | None,
        Meta(description="Bundle folders. Unset, the shipped ones load."),
    ] = None
    classes: Annotated[
        dict[str, list[str]], Meta(description="More of the class tree: each key lists its children.")
    ] = field(default_factory=dict)
    site: Annotated[
        tuple[Annotated[float, Meta(ge=-90, le=90)], Annotated[float, Meta(ge=-180, le=360)]] | None,
        Meta(description="The site's latitude and longitude in degrees. Intention is judged against it."),
    ] = None
    fusion: FusionConfig = field(default_factory=FusionConfig)
    tracks: TracksConfig = field(default_factory=TracksConfig)
    sources: dict[str, SourceConfig] = field(default_factory=dict)
    service: ServiceConfig = field(default_factory=ServiceConfig)
    security: SecurityConfig = field(default_factory=SecurityConfig)

    def source(self, name: str) -> SourceConfig:
        return self.sources.get(name, _UNLISTED)

    def id_prefixes(self) -> dict[str, str]:
        return {name: one.id_prefix for name, one in self.sources.items() if one.id_prefix}

    @classmethod
    def parse(cls, settings: dict[str, Any]) -> "Config":
        """Check settings that are laid out as in the TOML file."""
        _refuse_unknown_keys(settings, inspect.type_info(cls), "")
        if isinstance(fusion := settings.get("fusion"), dict) and isinstance(fusion.get("rule"), str):
            settings = settings | {"fusion": fusion | {"rule": fusion["rule"].strip().lower()}}
        try:
            return msgspec.convert(settings, cls, strict=False)
        except msgspec.ValidationError as error:
            raise NctrError(str(error).replace("`$.", "`")) from None

    @classmethod
    def read(cls, path: str | Path) -> "Config":
        path = Path(path)
        try:
            config = cls.parse(tomllib.loads(path.read_text("utf-8-sig")))
        except ValueError as error:
            raise NctrError(f"{path}: {error}") from None
        return config.located(path.parent)

    def located(self, folder: Path) -> "Config":
        """With its relative paths taken from `folder`."""

        def there(path: str | None) -> str | None:
            return path and str(folder / path)

        return replace(
            self,
            models=self.models and list(map(there, self.models)),
            service=replace(self.service, state=there(self.service.state)),
            security=replace(self.security, key=there(self.security.key), allowed=there(self.security.allowed)),
        )


def settings(section: Any = None, prefix: str = "") -> Iterator[tuple[str, Any, str]]:
    """Each setting's dotted name, default and description."""
    section = section or inspect.type_info(Config)
    for one in section.fields:
        if isinstance(one.type, inspect.StructType):
            yield from settings(one.type, f"{prefix}{one.name}.")
        elif isinstance(one.type, inspect.DictType):
            yield from settings(one.type.value_type, f"{prefix}{one.name}.NAME.")
        else:
            default = None if one.default is msgspec.NODEFAULT else one.default
            yield prefix + one.name, default, one.type.extra_json_schema["description"]


def _refuse_unknown_keys(value: Any, declared: inspect.Type, prefix: str) -> None:
    if not isinstance(value, dict):
        return
    if isinstance(declared, inspect.DictType):
        for key, inner in value.items():
            _refuse_unknown_keys(inner, declared.value_type, f"{prefix}{key}.")
    elif isinstance(declared, inspect.StructType):
        fields = {one.name: one.type for one in declared.fields}
        for key, inner in value.items():
            if key not in fields:
                elsewhere = [name for name, _, _ in settings() if name.endswith(f".{key}")]
                hint = f"did you mean {elsewhere[0]!r}?" if elsewhere else suggest(key, fields)
                raise NctrError(f"unknown key {prefix + key!r}; {hint}")
            _refuse_unknown_keys(inner, fields[key], f"{prefix}{key}.")
