"""The state folder: the database, and the archive of records."""
