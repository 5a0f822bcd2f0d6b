"""High-resolution range profiles, after the paper on AF-BiTCN."""

from nctr.engine.recognizers import Declaration, Topic

_TOOLS = "nctr.tools.recognizers.hrrp"

TOPIC = Topic(
    "hrrp",
    columns=("aspect_deg",),
    meta=("cell_m", "scale"),
    words=("scale",),
    ignored_meta=("f0_hz", "bandwidth_hz"),
    row_meta=("cell_m",),
    row_axes=1,
)
DECLARATION = Declaration(
    f"{__name__}.recognizer:HrrpRecognizer",
    TOPIC,
    train=f"{_TOOLS}.commands:train",
    simulate=f"{_TOOLS}.commands:simulate",
    commands={"wrap": f"{_TOOLS}.commands:wrap"},
    view=f"{_TOOLS}.view:Waterfall",
    studies={"hrrp-models": f"{_TOOLS}.studies.models:run", "hrrp-measured": f"{_TOOLS}.studies.measured:run"},
)
