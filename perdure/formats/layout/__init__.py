"""From words with their places on a page to Markdown in reading order, whether a PDF or OCR gave the words.

Words are joined into phrases (`phrases`). Ruled tables are lifted out (`grids`), and the rest is cut into regions
that are read one after another (`columns`). A region's lines become tables (`alignment`, `tables`) and paragraphs
(`paragraphs`), and `writing` makes Markdown of them. Lengths are in points, and y grows downwards.
"""
