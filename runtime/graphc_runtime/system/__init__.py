"""All that differs between operating systems: files, locks, cores and memory limits."""
