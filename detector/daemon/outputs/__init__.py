"""Where the operators' alarms go besides ZeroMQ, one module each."""
