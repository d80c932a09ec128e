"""One module per command. Each has `register(app)`, and imports the analysis only when it runs."""
