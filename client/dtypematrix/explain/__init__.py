"""Finding the cells that a pasted error or a CI log is about, and saying where they work."""

from dtypematrix.explain.answering import Explained, Explanation, explain, question_for
from dtypematrix.explain.reading import MAX_BYTES, Sighting, condensed, decode, sightings

__all__ = [
    "MAX_BYTES",
    "Explained",
    "Explanation",
    "Sighting",
    "condensed",
    "decode",
    "explain",
    "question_for",
    "sightings",
]
