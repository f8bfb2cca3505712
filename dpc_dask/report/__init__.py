"""Pictures of a result of any size.

`summary` reduces the blocks to a few small tables, `pictures` says what to draw from them, and `page`
and `figures` draw that in HTML and in matplotlib.
"""
