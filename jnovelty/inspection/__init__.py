"""Looking at a model without changing it: its facts, rows, reasons, rivals and traffic."""
