"""The stop hook, which shows the person a notice when an agent's turn is worth a second look."""
