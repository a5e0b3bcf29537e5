class NtcError(Exception):
    """Bad input or set-up. The message names the file, the place and the remedy; the exit status is 2."""
