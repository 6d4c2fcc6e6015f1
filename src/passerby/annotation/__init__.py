"""Labels from video, and recorder sync."""
