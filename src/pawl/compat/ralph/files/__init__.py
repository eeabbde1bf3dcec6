"""Read and write Ralph's files under `.ralph/`.

Models often run commands that use these modules, so their imports must stay cheap.
"""
