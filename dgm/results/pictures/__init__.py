"""Drawing a result: one scene, shown as a figure for a paper or as an interactive report."""
