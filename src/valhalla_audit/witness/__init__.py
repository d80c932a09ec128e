"""A second opinion on the resolvers: do the cited lines alone support a chain? It shares no code with them."""
