"""The severity models put before people: tables, plots and reports."""
