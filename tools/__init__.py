"""The maintainers' commands behind `make notebooks` and `make figures`. They are not part of the wheel."""
