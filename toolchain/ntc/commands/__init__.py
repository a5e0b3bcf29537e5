"""One module per verb. Each returns a `Result`, which the command line prints."""
