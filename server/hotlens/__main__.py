"""``python -m hotlens``."""

from hotlens.cli import main

if __name__ == "__main__":
    main()
