"""Open a project and run the stages of an audit over it."""
