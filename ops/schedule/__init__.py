"""From a rewritten graph to ordered steps: fusion, lowering and the plan cache."""
