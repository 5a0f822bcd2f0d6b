from pathlib import Path

import click

from nctr.adapters.files.options import ReadOptions
from nctr.tools.cli import options


@click.command("convert")
@click.option("--out", type=options.NEW_FILE, required=True, help="A .jsonl, .npz or .mcap file.")
@options.inputs
def command(inputs: list[Path | str], out: Path, read: ReadOptions) -> None:
    """Write files or live feeds in one of nctr's own formats."""
    from nctr.adapters.converting import convert
    from nctr.tools.terminal import note

    note(f"wrote {convert(inputs, out, read):,} rows to {out}")
