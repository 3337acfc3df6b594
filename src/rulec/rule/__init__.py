"""What a rule is: its operators, tree, text and meaning."""
