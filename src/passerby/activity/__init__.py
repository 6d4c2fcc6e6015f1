"""Time bins, calibration to counts, and the report."""
