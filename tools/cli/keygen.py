import json
from pathlib import Path

import click

from nctr.tools.cli import options


@click.command("keygen")
@click.argument("peers", metavar="[PEER]...", nargs=-1)
@click.option("--out", type=options.FOLDER, default="keys", metavar="DIR", help="The folder of keys.")
def command(peers: tuple[str, ...], out: Path) -> None:
    """Make CURVE keys: the engine's if it has none, and one for each PEER (by default, `client`)."""
    from nctr.engine.transport.keys import ENGINE, generate
    from nctr.tools.terminal import note

    for path in generate(out, list(peers or ["client"])):
        note(f"wrote {path}")
    note("Give each peer its own file, as --key or key=. The engine's configuration needs:")
    print(f"[security]\nkey = {json.dumps(str(out.absolute() / f'{ENGINE}.key_secret'), ensure_ascii=False)}")
