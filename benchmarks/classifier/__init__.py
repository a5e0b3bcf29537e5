"""The figures of the classifier; see README.md."""
