"""From a pending graph to its outline and numbers, and from those to the private copy that rules rewrite."""
