"""The shipped bundles, all trained on simulation, and the class tree that they share."""

import tomllib
from pathlib import Path

FOLDER = Path(__file__).parent


def shipped_bundles() -> list[Path]:
    return sorted(manifest.parent for manifest in FOLDER.glob("*/model.json"))


def shipped_classes() -> dict[str, list[str]]:
    return tomllib.loads((FOLDER / "classes.toml").read_text())["classes"]
