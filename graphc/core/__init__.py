"""What a model is, and what it can compute.

settings.py and binding.py fit a spec to its data, programs.py traces what is asked for, engine.py compiles and runs it,
and state.py holds all of that with the weights.
"""
