"""Hand records to the OpenTelemetry SDK. `compat` has its private names."""
