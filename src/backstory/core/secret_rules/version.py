"""The version of the redaction rules, in a module that is cheap to import."""

# Increment it when the rules find more secrets: stored text with a lower version is redacted again.
RULES_VERSION = 3
