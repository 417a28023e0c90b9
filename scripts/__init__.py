"""Tools that build and check tcmm. They are not installed."""
