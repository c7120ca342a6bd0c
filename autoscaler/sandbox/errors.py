"""The one error that the sandbox raises."""


class SandboxError(Exception):
    """A failure of the sandbox, with a message that is fit to show to a user."""
