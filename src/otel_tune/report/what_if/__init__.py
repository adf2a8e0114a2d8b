"""The simulator's answers, as `otel-tune whatif` and the page give them."""
