"""Textbook physics on notional shapes: the source of all data that shipped models have seen."""
