"""`check`: what a dataset is good for, before anything is trained on it."""
