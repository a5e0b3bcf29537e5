"""The figures of the streaming estimators."""
