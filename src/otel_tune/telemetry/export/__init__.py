"""Deliver OTLP requests, over HTTP or gRPC."""
