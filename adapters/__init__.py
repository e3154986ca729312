"""Stores, locks, executors and codecs. They move rows and decide nothing."""
