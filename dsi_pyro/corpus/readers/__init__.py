"""A reader for each format. Each only finds the messages: `MessageTable` decides what they mean."""
