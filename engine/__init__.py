"""Use cases and the firing loop, written once for every store."""
