"""Making the package's photographs, its street set and their labels."""
