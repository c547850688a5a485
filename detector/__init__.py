"""Windows, classifiers, alarms and error rates; the daemon and its outputs."""
