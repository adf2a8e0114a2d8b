"""The vocabulary that all other folders share: events, evidence, summaries and ids."""
