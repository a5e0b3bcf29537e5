class NtcError(Exception):
    """Bad input or set-up. The message names the file, the place and the remedy; the exit status is 2."""


class UnknownRequestError(NtcError):
    """The board's firmware does not have this command."""


class NothingLearnedError(NtcError):
    """The board has run nothing since it started, so it has no checkpoint to give."""
