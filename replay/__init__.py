"""History through the detector: train, score, evaluate, replay and simulate."""
