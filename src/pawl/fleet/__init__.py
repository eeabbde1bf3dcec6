"""Run tasks on many machines. Temporal assigns them to nodes, and a git remote carries the data.

A job is the set of tasks that one run submits. A turn is one node's try at one task.
"""
