"""The demo, and the synthetic figures that it trains on."""
