"""Images in and out: image files, stacks, videos, embedded bytes and arrays."""
