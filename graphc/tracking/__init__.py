"""`train.log`: sends each epoch's scores to TensorBoard and MLflow.

handler.py follows the training loop, and writes to each Tracker (tracker.py) that the key names: tensorboard_log.py
and mlflow_log.py.
"""
