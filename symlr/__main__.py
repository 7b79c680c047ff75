"""``python -m symlr``."""

from symlr.cli import main

if __name__ == "__main__":
    main(prog_name="symlr")
