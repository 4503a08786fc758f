"""Answers to the hosts' hooks. A host waits for each, so every module imports only what its moment needs."""
