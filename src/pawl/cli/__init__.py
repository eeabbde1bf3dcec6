"""The command line. Its commands are thin, and each is imported only when it is run."""
