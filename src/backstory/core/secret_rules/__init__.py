"""Detection rules for the redactor. `table.RULES` lists them all."""
