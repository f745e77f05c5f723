"""The main figures, drawn with Matplotlib for papers."""
