"""Aircraft from their ISAR images, after Jung and Ha (2020)."""

from nctr.engine.recognizers import Declaration, Topic

_TOOLS = "nctr.tools.recognizers.isar"

TOPIC = Topic(
    "pulses",
    meta=("waveform", "f0_hz", "bandwidth_hz", "prf_hz", "sample_rate_hz", "pulse_s", "sweep"),
    words=("waveform",),
    row_meta=(),
    row_axes=1,
    is_series=lambda row_shape: True,
    rate="prf_hz",
    rate_counts_samples=lambda meta: meta.get("waveform", "stepped") == "stepped",  # each sample is a pulse
    matlab_columns="bursts",
)
DECLARATION = Declaration(
    f"{__name__}.recognizer:IsarRecognizer",
    TOPIC,
    train=f"{_TOOLS}.commands:train",
    simulate=f"{_TOOLS}.commands:simulate",
    commands={"isar": f"{_TOOLS}.commands:command"},
    view=f"{_TOOLS}.view:Image",
    benchmarks={"isar": f"{_TOOLS}.studies.speed:run"},
    studies={"isar-models": f"{_TOOLS}.studies.models:run"},
)
