"""The auction log: its schema, reading and writing, the auction rules and a simulator."""
