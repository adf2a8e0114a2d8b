"""The secrets that a process knows outlive a test, unless it forgets them."""

from otel_tune.util.redaction.by_value import FROM_CONFIGS, FROM_ENVIRONMENT


def forget_secrets():
    FROM_CONFIGS.clear()
    FROM_ENVIRONMENT.clear()
