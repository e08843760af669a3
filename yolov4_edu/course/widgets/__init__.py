"""The lessons' widgets: one file to a widget, each an `Explorer` that calls the package's real functions."""
