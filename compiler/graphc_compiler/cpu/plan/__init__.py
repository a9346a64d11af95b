"""Where each value lies, and when each kernel runs: `layout` and `addressing`, `schedule`, and then `memory`."""
