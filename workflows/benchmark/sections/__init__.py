"""One module per part of the page. Each defines `TITLE`, `ORDER` and `run(bench)`, which yields Markdown."""
