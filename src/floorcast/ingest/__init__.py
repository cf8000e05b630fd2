"""From any file or event to checked rows."""
