"""Training one model: a state goes in, and the state that succeeds it comes out.

planning.py is the place to start. It reads the data (training_data.py), sizes the network, makes its weights
(transfer.py, class_weights.py) and gives a Training. training.py runs that on the runtime's loop, with checkpoints
(fingerprints.py), progress (progress.py, displays.py) and an explanation of any NaN (diagnosis.py). distributed.py
runs a Training over MPI, and dry_run.py plans one only to show or time its code.
"""
