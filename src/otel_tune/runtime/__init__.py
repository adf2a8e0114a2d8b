"""One run's threads: the recorder, alerts, compaction and uploads."""
