"""The figures of docs/estimators.md."""
