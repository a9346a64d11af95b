"""The stages that turn a user's data into splits to train on. `pipeline.prepare` runs them in this order.

read.py      opens the sources, and reads the training data
describe_*.py  work out what each column, series or array is, from all rows, and give a description.py
split.py     chooses the rows for training, validation and testing
fit.py       learns the `Preprocessing`, from the training rows only
encode.py    applies it to every split

Each stage takes the result of the one before, and the `Requirements` of requirements.py.
"""
