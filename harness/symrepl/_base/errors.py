"""What symrepl raises and warns of."""


class SymreplError(Exception):
    """Bad usage or input. The message names the cause and the way out; commands print it and exit with 2."""


class RecordingWarning(UserWarning):
    """Something could not be recorded. The user's run goes on."""
