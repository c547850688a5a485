"""The `risk` and `incident` models: a base rate by place and hour, times a traffic multiplier."""
