"""The kinds of case and the rules for judging values that records and catalogue entries share.

All of it is plain NumPy. It lives in the runner because the catalogue's tensors are too many to send anywhere, and
the supervisor imports it from here for the records.
"""
