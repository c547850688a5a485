"""Which readings and detectors to trust."""
