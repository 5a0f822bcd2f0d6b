"""Point targets from their infrared intensity in several bands, after Wu et al. (2024)."""

from nctr.engine.recognizers import Declaration, Topic

_TOOLS = "nctr.tools.recognizers.ir"

TOPIC = Topic(
    "ir",
    meta=("band_um", "rate_hz"),
    row_meta=("rate_hz",),
    is_series=lambda row_shape: not row_shape,  # a run may stand alone, and one sample cannot
    rate_counts_samples=lambda meta: True,
)
DECLARATION = Declaration(
    f"{__name__}.recognizer:IrRecognizer",
    TOPIC,
    train=f"{_TOOLS}.commands:train",
    simulate=f"{_TOOLS}.commands:simulate",
    view=f"{_TOOLS}.view:Intensity",
    benchmarks={"ir": f"{_TOOLS}.studies.speed:run"},
    studies={f"ir-{name}": f"{_TOOLS}.studies.{name}:run" for name in ("bands", "updates", "scenes")},
)
