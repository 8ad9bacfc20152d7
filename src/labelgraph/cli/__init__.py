"""The command line: one file per command, whose heavy imports wait until it runs."""
