"""The command line, with one module for each command.

A command imports its dependencies when it runs, so that `--help` and usage errors are fast. Command and option names
are a released interface, so each is spelled out instead of being derived from a function or parameter name.
"""
