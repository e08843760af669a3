"""The lessons' diagrams: one file to a lesson, each with a dict DIAGRAMS from a file's stem to what draws it."""
