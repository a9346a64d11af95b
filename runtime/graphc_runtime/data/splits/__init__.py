"""Which rows train a model, and which are held out to judge it.

identity.py  a hash of each row's contents, by which it is known again in a file that has changed
copies.py    finds the copies and near copies of a row, which must stay on one side
seen.py      `SeenRows`: the record, saved with a model, of the rows that it has trained on and held out
assign.py    chooses the rows of each part
"""
