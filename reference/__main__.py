from reference.pages import DOCS, PAGES

for name, write in PAGES.items():
    (DOCS / name).parent.mkdir(exist_ok=True)
    (DOCS / name).write_text(write())
