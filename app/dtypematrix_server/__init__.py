"""The server: it stores reports and answers questions."""
