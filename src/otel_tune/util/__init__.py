"""What knows nothing of Tune: the error guard, text, redaction and clocks."""
