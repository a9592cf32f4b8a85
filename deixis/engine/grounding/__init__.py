"""From words to boxes."""
