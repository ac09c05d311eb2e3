"""The error that the library raises for anything a user can put right."""


class DSIError(Exception):
    """A fault in the input, the settings or a stored file.

    The message is one line that names the cause. The command line prints it without a traceback.
    """
