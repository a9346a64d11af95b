"""What a document may hold.

`generation` makes JSON Schema from Python's annotations, and `sections` uses it to describe every key.
`checker` holds values to a schema, and words their mistakes. It finds users' own kinds through `plugins`, and
`missing` lets a saved model do without some of them. `editor` gives the whole format as one standard schema.
"""
