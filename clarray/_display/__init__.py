"""HTML and SVG for notebooks. Imported only when something is shown."""
