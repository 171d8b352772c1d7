"""The one exception that means "fix the input", as opposed to a fault in partwise."""


class InputError(ValueError):
    """Bad input. The message is one line that names the file, the cause and the remedy."""


def missing_extra(extra: str, purpose: str) -> InputError:
    """The error for a job that needs an optional dependency."""
    return InputError(
        f"{purpose} needs the '{extra}' extra. In the partwise folder, run: "
        f'pip install ".[{extra}]"'
    )
