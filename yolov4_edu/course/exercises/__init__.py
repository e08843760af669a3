"""The answers and checks of the exercises: one file to a lesson, each with a dict called EXERCISES."""
