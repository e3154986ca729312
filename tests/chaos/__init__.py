"""A seeded run of a cluster under faults: `python -m tests.chaos --help`."""
