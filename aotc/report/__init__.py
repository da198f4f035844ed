"""What a package holds: its build record, and the report that is read from its bytes."""
