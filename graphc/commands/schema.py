from graphc.commands.options import print_json


def schema() -> None:
    """Print the JSON Schema of specs, for editors and other tools."""
    from graphc_compiler.spec.schema.editor import editor_schema

    print_json(editor_schema())
