"""The errors that users meet. The command prints them without a traceback."""


class DpcError(Exception):
    """A failure with a cause that we can name. The command exits with status 1."""


class InputError(DpcError, ValueError):
    """A mistake in the config or the data. The command exits with status 2."""


class DamagedRecordError(DpcError):
    """Stored data is missing or fails its checksum."""

    def __init__(self, root: str, key: str, fault: str) -> None:
        super().__init__(root, key, fault)
        self.root, self.key, self.fault = root, key, fault

    def __str__(self) -> str:
        return f"{self.root}/{self.key} {self.fault}."
