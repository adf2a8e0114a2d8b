"""The sampling profiler. docs/profile.md gives the method."""
