"""Chaff from how a track's RCS grows, after the paper on a surrogate for a cloud's RCS over time."""

from nctr.engine.recognizers import Declaration, kinematics

_TOOLS = "nctr.tools.recognizers.chaff"

DECLARATION = Declaration(
    f"{__name__}.recognizer:ChaffRecognizer",
    kinematics.TOPIC,
    train=f"{_TOOLS}.commands:train",
    simulate=f"{_TOOLS}.commands:simulate",
    commands={"chaff": f"{_TOOLS}.commands:command"},
    view=kinematics.VIEW,
    studies={"chaff-tracks": f"{_TOOLS}.studies:run"},
)
