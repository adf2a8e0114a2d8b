"""The vocabulary that all other folders share: events, evidence, ids and settings."""
