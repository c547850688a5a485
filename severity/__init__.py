"""How bad a crash is likely to be. It holds no model yet, only its place among the layers."""
