"""Where the work stands: tasks, decisions, failures and handoffs."""
