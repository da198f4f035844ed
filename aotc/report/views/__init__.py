"""Reports and diffs as tables (`Sheet`), drawn for a terminal, Markdown or a web page."""
