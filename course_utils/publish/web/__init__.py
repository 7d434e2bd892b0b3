"""What runs in the visitor's browser: scripts, style sheets and the web worker's Python modules."""
