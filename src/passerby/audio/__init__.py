"""Finding files, decoding in blocks, start times and mel front ends."""
