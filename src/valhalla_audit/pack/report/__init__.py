"""What `report.html` says: its tables, and the overview that counts their rows."""
