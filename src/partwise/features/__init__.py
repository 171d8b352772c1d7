"""From pixels to feature maps, one file per feature."""
