"""How far a rank can be moved by the choice of items, after Kreiner (2011), section 5.2."""
