"""Tuning a channel: its information as its parameters vary, and where that is greatest."""
