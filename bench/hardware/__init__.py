"""The hardware check: `pack` makes a bundle, in which the package `check` runs."""
