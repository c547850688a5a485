"""A freeway crash-precursor detector. These are its public Python names."""

lazy from detector.model import Model
lazy from detector.settings import Settings, load_settings
lazy from feeds.dataset import Dataset, read_dataset
lazy from feeds.errors import BadInput
lazy from feeds.stamps import boundary
lazy from replay.check.check import check
lazy from replay.crew import cluster
lazy from replay.evaluation.evaluate import evaluate
lazy from replay.evaluation.summary import summarise
lazy from replay.imports import import_files
lazy from replay.score import write_scores
lazy from replay.study.study import study
lazy from replay.training.train import train

__all__ = [
    "BadInput",
    "Dataset",
    "Model",
    "Settings",
    "boundary",
    "check",
    "cluster",
    "evaluate",
    "import_files",
    "load_settings",
    "read_dataset",
    "study",
    "summarise",
    "train",
    "write_scores",
]
