"""Live audio: where it comes from, when it was heard, and tables that survive a power cut."""
