"""What can be read out of text: who typed it, sentences, rules, names and outlines."""
