"""From a traced function to a schedule of loop nests. `pipeline.py` runs the passes in order."""
