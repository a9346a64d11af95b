"""The work behind the commands, kept apart so that reading the command line imports none of it."""
