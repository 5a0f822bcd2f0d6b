"""The command line, simulators, training and benchmarks."""
