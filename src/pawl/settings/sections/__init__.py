"""The sections of `Settings`. The docstring under each field goes into docs/settings.md."""
