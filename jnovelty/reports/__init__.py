"""Results as tables, plots and pages. Plain values in, text out."""
