"""Other people's programs: each line's cost in Hotlens against that in independent tools."""
