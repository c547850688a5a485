"""From what the formats find in files to a dataset, or to a live feed."""
