"""A module for each verb, and the steps that verbs share. A verb returns a `Result`, which the command line prints."""
