"""What the formats share: recognising, reading and writing them, and finding their images."""
