"""Reports and diffs for people: as sheets, and those for a terminal, Markdown or a web page."""
