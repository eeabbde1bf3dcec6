"""The sandbox: a policy as plain data, and one way to enforce it for each kind of kernel.

`entry` and what it imports run in the supervisor, which has only the standard library.
"""
