"""GAIL: a list of IF-THEN rules, as published or with its open problems solved."""
