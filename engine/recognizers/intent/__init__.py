"""An aircraft's intention from its track, after Ding and Song (2023)."""

from nctr.engine.recognizers import Declaration, kinematics

_TOOLS = "nctr.tools.recognizers.intent"

DECLARATION = Declaration(
    f"{__name__}.recognizer:IntentRecognizer",
    kinematics.TOPIC,
    train=f"{_TOOLS}.commands:train",
    simulate=f"{_TOOLS}.commands:simulate",
    view=kinematics.VIEW,
    studies={"intent-models": f"{_TOOLS}.studies:run"},
)
