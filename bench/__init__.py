"""Benchmarks, and the real models that they share with the tests."""
