"""A document as data, before it means anything.

`located` holds JSON values that know where they were written, and `yaml_text` converts them from and to YAML.
`parsed_config` takes apart the `kind: options` form in which nodes, losses and optimizers are written.
"""
