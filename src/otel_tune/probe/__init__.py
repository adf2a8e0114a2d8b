"""Runs inside trial actors: times their work and gathers evidence on stalls.

Workers get this package pickled by value, so they need not have otel-tune installed. Hence:
import only the standard library, psutil, Ray and the modules named in `hooks.shipping`, always with
`from ... import name`, and hold no thread, lock or file at module level.
"""
