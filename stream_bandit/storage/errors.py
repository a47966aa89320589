"""The errors that reading stored data raises."""


class StateError(ValueError):
    """Stored state cannot be used by this release, or with these settings."""


class DamagedStateError(StateError):
    """Stored data fails its checksum, or does not match its schema."""

    def __str__(self) -> str:
        return f"stored state is damaged: {super().__str__()}"


class NewerFormatError(StateError):
    """Stored data is intact, but a later release wrote it."""

    def __init__(self, document_name: str, version: int, current_version: int) -> None:
        super().__init__(document_name, version, current_version)

    def __str__(self) -> str:
        document_name, version, current_version = self.args
        return (
            f"{document_name} has format {version}, and this release reads up to format "
            f"{current_version}: upgrade stream-bandit"
        )
