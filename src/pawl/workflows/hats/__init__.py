"""The hats workflow: roles take turns, each activated by the events that the others publish."""
