"""What a user does to a model: train it, teach it, edit it, and ask it what to label."""
