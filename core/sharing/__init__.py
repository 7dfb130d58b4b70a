"""What a visitor takes home or hands on: links, saved work, exported figures and the report."""
