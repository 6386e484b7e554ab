"""Runs that outlive their process: writing the journal, reading it, and working out what need not run again."""
