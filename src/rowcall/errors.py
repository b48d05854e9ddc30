"""Expected failures. Their messages say what to do next, and hold no secret and no row value."""


class RowcallError(Exception):
    """A failure that trying again will not mend. A command prints it and exits 1."""

    exit_code = 1


class SettingsError(RowcallError):
    """Wrong usage or settings. A command prints it and exits 2."""

    exit_code = 2


class PassingError(RowcallError):
    """A failure that may pass, such as a dropped connection. Flows retry it with back-off."""
