"""What a model is worth on days that it has not seen."""
