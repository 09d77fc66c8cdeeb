"""How results change from version to version."""
