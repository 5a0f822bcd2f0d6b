import json

import pytest

from nctr import Config, NctrError
from nctr.engine.config import settings
from support import ROOT


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "nctr.toml").write_text(text, encoding)
    return Config.read(tmp_path / "nctr.toml")


def test_everything_is_optional_and_models_are_relative_to_the_file(tmp_path):
    assert read(tmp_path, "") == Config()
    config = read(tmp_path, 'models = ["mine"]\r\n[fusion]\r\nhalf_life_s = "3"\r\nrule = "Yager"', "utf-8-sig")
    assert config.fusion.rule == "yager"
    assert (config.models, config.fusion.half_life_s) == ([str(tmp_path / "mine")], 3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[fusion]\nhalf_life = 3", "unknown key 'fusion.half_life'; did you mean 'half_life_s'"),
        ("[fuson]", "did you mean 'fusion'"),
        ("rule = 'yager'", "did you mean 'fusion.rule'"),
        ("[sources.iff]\nreliabilty = 1", "'sources.iff.reliabilty'; did you mean 'reliability'"),
        ("[fusion]\ndeclare_belief = 0.2", "> 0.5 - at `fusion.declare_belief`"),
        ("[fusion]\nhalf_life_s = nan", "fusion.half_life_s"),
        ("[fusion", "line 1|end of document"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, cause):
    with pytest.raises(NctrError, match=f"nctr.toml: .*({cause})"):
        read(tmp_path, text)


def test_the_reference_page_is_the_declaration():
    page = (ROOT / "docs/configuration.md").read_text()
    rows = [
        f"| `{name}` | {'' if default is None else f'`{json.dumps(default)}`'} | {about} |"
        for name, default, about in settings()
    ]
    assert "\n".join(rows) in page, "docs/configuration.md should hold:\n" + "\n".join(rows)
