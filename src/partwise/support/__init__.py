"""What any part may need: compiling, threads, safe files, progress, limits and errors."""
