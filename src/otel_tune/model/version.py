# Raise it in any release that changes the fold: a run's summary is trusted while it matches.
__version__ = "0.2.0"
