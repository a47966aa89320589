"""One module per subcommand. They import slow modules lazily, so that `--help` is fast."""
