"""One function per view: it reads the query parameters, calls `app`, and renders a template."""
