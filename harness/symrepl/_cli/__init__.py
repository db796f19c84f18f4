"""The command line. `app` and `options` load for `--help`; each command imports the rest when it runs."""
