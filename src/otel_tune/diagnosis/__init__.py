"""Turn facts into verdicts. `diagnose` runs the rules; the other files hold what they share."""
