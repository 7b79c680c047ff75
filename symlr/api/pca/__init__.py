"""`FisherPCA`, and the reading of its arguments."""
