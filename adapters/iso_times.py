"""Dates and times for every reader. A time with no zone is UTC, whatever this machine's zone is."""

from datetime import UTC, datetime


def zoned(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def parse_iso(text: str) -> datetime:
    """Raises ValueError unless it is in ISO 8601."""
    return zoned(datetime.fromisoformat(text))
