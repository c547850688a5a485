"""`study`: the experiment of Luo and Garber (2006), on any dataset."""
