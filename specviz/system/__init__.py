"""What any program needs of its machine: files, the terminal, cores and memory."""
