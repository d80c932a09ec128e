"""The one stored graph: a summary of each frame, the calls between them both ways, and what each public API reaches."""
