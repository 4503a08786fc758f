"""The command line: parse input, call one function, render its result."""
