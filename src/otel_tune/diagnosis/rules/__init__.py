"""One file for each kind of finding. Every rule is a pure function of the timeline."""
