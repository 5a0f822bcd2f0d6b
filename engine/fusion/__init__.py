"""Evidence adds up in each channel, the channels are combined by Dempster-Shafer rules, and a label is declared."""
