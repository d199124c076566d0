"""The library's own file: `save` and `load`. `docs/saving.md` describes the format."""
