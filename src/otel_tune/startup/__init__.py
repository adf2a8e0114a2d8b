"""Switching tracing on, from `OTEL_TUNE` or from Python."""
