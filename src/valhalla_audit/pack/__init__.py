"""The result document's views, and the folder or archive that holds them."""
