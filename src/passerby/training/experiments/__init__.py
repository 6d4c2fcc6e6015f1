"""The paper's three experiments, from datasets to one page."""
