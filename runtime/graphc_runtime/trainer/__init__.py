"""The trainer: a bare loop over an Executable, and the handlers that give it everything else."""
