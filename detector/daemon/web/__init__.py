"""The HTTP port: the console, its API, metrics and health."""
