"""Positions and motion from a tracker: the topic that intention and chaff both read."""

from nctr.engine.recognizers import Topic

TOPIC = Topic(
    "kinematics",
    main=("lat_deg", "east_m"),
    meta=("frequency_hz",),
    meta_or_columns=("wind_mps", "wind_from_deg"),
    row_meta=("frequency_hz", "wind_mps", "wind_from_deg"),
    is_fields=True,
    is_series=lambda row_shape: True,
)
VIEW = "nctr.tools.console.views:Path"
