"""The typed `Settings`, and the code that builds it from files, variables and flags."""
