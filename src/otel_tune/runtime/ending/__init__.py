"""End trials: those that hang, if the user has asked for that, and those that the user names."""
