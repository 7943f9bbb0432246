"""Models as JSON files: `schema` says what a file holds, and `document` guards the file."""
