import signal
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nctr.tools.cli import options

if TYPE_CHECKING:
    from nctr.engine.config import Config


@click.command("run")
@click.option("--input", metavar="EP", help="Where sensors connect.  [default: tcp://127.0.0.1:7550]")
@click.option("--output", metavar="EP", help="Where subscribers connect.  [default: tcp://127.0.0.1:7551]")
@click.option("--metrics", metavar="HOST:PORT", help="The HTTP server.  [default: 127.0.0.1:7552]")
@click.option("--record", type=options.NEW_FILE, help="Record all that is applied, in this .mcap file and its sequels.")
@click.option("--state", metavar="DIR", help="Keep snapshots of the tracks here, and resume from them.")
@click.option("--shards", type=click.IntRange(1, 256), metavar="N", help="Spread the tracks over N processes.")
@options.cluster
@options.engine
def command(record: Path | None, overrides: dict, config: "Config | None", **given: str | int | None) -> None:
    """Run the service. SIGTERM or Ctrl-C stops it cleanly, and SIGHUP reloads its models."""
    from msgspec.structs import replace

    from nctr.adapters.files.outputs import require_suffix
    from nctr.engine.config import Config
    from nctr.engine.service.loop import Service

    if record:
        require_suffix(record, ".mcap")
    config = config or Config()
    settings = replace(config.service, **{name: value for name, value in given.items() if value})
    service = Service(replace(config, service=settings, **overrides), record)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: service.stop())
    signal.signal(signal.SIGHUP, lambda *_: service.reload())
    service.run()
