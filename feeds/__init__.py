"""What comes in: tables, corridors, the minute grid and the wire."""
