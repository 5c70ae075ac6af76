"""The hardware check, and the kit that carries it to a machine with a GPU."""
