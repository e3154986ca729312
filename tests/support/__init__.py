"""Servers, a proxy and small tools that the tests and benchmarks share."""
