"""Values and decisions. No I/O, threads or clock: time is an argument."""
