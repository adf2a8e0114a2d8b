"""Which spans a timeline makes, as plain values. Imports no SDK."""
