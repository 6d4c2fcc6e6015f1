"""The model file, the streaming detector, batch jobs and live input."""
