"""What a document may hold.

`generation` makes JSON Schema from Python's annotations, and `sections` uses it for the keys outside `nodes`.
`checker` holds values to a schema, and words their mistakes.
"""
