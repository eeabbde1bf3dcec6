"""`pawl pipeline`: runs the steps of a YAML file, each as a stage."""
