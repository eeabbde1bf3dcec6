"""Health checks of the settings and the machine, bug reports, and the search for TODOs.

Nothing here spends money.
"""
