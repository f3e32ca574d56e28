"""What is stored, how earlier formats are upgraded, and the folder of checkpoints."""
