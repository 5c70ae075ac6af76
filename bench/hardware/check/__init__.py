"""What runs on the machine with the GPU. It needs only the standard library of Python 3.10."""
