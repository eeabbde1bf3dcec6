"""The native commands, which `pawl.cli.main` finds by module and name."""
