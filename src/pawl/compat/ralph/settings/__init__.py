"""Ralph's `ralph.yml`, its hat collections and its overrides, translated into pawl's own terms."""
