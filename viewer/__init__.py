"""The web viewer: Flask and htmx pages that show a store, served live or exported as a static site."""
