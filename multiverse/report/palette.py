"""The color palette of the page and the figures.

The three errors differ in lightness, line and position as well as in hue. Signs use ColorBrewer's brown and
blue-green, and series the set of Okabe and Ito (2008): both are colorblind-safe.
"""

COLORS = {
    "text": "#1c2430",
    "muted": "#5a6472",
    "border": "#dfe2e6",
    "range": "#e4e7eb",
    "light-gray": "#b4bbc5",
    "sampling": "#3b9ddd",
    "linking": "#c96a00",
    "model": "#27304f",
    "official": "#a3266f",
    "up": "#01665e",
    "up-soft": "#80cdc1",
    "down": "#8c510a",
    "down-soft": "#dfc27d",
    "above": "#3f968c",
    "mostly-above": "#aadcd4",
    "below": "#cfa760",
    "mostly-below": "#f1e3bf",
    "neutral": "#f5f5f3",
    "share-min": "#dcefec",
    "share-max": "#003c30",
}
SERIES_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
