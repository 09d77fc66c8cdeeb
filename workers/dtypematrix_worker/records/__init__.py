"""What an op's record is made of: ops, cases, number formats and input values."""
