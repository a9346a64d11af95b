"""What a document may hold.

`generation` makes JSON Schema from Python's annotations, and `sections` uses it to describe every key.
`checker` holds values to a schema, and words their mistakes.
"""
