"""The tools that a model can call, and the code that validates, confirms and runs each call."""
