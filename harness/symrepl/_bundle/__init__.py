"""The bundle format (docs/bundle-format.md).

Nothing is imported here: recording loads the writer, and must not pay for the reader.
"""
