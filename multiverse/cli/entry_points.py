"""Loading of the options and statistics that installed packages provide."""

from importlib.metadata import entry_points

from multiverse.errors import MultiverseError
lazy from multiverse.scaling.registry import register

ENTRY_POINT_GROUP = "multiverse_extensions"


def load_extensions() -> None:
    """Load each entry point of `ENTRY_POINT_GROUP`: a class to register, or a module that registers some."""
    for entry_point in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name):
        try:
            extension = entry_point.load()
            if isinstance(extension, type):
                register(extension)
        except Exception as error:
            raise MultiverseError(
                f"The extension '{entry_point.name}' ({entry_point.value}) cannot be loaded: "
                f"{type(error).__name__}: {str(error).removesuffix('.')}. Repair or uninstall its package."
            ) from error
