"""One module per subcommand, each with `add_arguments(parser)` and `main(args)`.

Heavy imports go inside `main`, so that `--help` and bad input are answered at once.
"""
