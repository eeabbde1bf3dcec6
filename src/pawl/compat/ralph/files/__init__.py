"""Ralph's files under `.ralph/`. Models run commands on them often, so imports stay cheap."""
