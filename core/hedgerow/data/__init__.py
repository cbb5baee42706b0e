"""Tables, the schema that encodes them, and the encoded rows that estimators fit."""
