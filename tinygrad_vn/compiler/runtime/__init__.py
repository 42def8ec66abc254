"""Running machine code: its memory, its threads, and the values that it reads and updates."""
