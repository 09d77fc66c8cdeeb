"""Answers: one cell, or a matrix of them."""
