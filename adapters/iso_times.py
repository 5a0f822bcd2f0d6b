"""Dates and times as seconds since 1970. A time with no zone is UTC, whatever this machine's zone is."""

from datetime import UTC, datetime


def seconds(moment: datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def iso_seconds(text: str) -> float:
    """Raises ValueError unless it is in ISO 8601."""
    return seconds(datetime.fromisoformat(text))
