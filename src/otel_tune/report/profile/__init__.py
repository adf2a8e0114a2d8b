"""The profile as users are shown it: in brief, in full, compared and exported."""
