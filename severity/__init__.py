"""How bad a crash is likely to be: the safety literature's models of severity."""
