"""One reader per agent, each turning a log into the events of `protocol`."""
