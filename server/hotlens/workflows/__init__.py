"""The only code that runs the user's programs. Private."""
