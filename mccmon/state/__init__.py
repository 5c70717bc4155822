"""What is kept on disk: checkpoints, and events while they are sorted."""
