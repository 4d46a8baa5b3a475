"""Plain facts about a turn that say where to look. No model reads them, so they are not its reasons."""
