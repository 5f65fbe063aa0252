"""What a user gives: the settings of a run, a prompt, and files of prompts. Imports no torch."""
