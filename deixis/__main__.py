"""`python -m deixis`."""

from deixis.app.cli import main

if __name__ == "__main__":
    main()
