"""What a repository may write in its flow and settings files, and how those are read."""
