"""Install Backstory in a home directory, a repository and each host."""
