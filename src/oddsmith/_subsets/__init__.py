"""Best subsets: regression with an L0 or L0 + L2 penalty."""
