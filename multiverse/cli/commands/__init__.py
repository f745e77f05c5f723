"""The subcommands of `multiverse`."""
