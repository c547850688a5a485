"""The public Python names of the severity models."""

lazy from replay.severity.reports import write_comparison, write_fit
lazy from severity.compare import compare
lazy from severity.models import fit, load
lazy from severity.styles import styles

__all__ = ["compare", "fit", "load", "styles", "write_comparison", "write_fit"]
