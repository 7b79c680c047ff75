"""Typeset a part of a worked derivation, for the README. It needs pdflatex and pdftoppm. ``--out DIR`` says where."""

import argparse
import subprocess
import tempfile
from pathlib import Path

from PIL import Image, ImageOps

import symlr

SECTIONS = ("The likelihood", "Bell polynomials", "Derivatives of the likelihood", "Cumulant polynomials")
PAGE = r"""\documentclass{article}
\usepackage[paperwidth=27cm, paperheight=30cm, margin=5mm]{geometry}
\usepackage{amsmath, amssymb, multicol}
\pagestyle{empty}
\setlength{\columnsep}{1cm}
\allowdisplaybreaks
\begin{document}
\begin{multicols}{2}
BODY
\end{multicols}
\end{document}
"""
MARGIN = 16  # pixels

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("docs/images"))
    options = parser.parse_args()
    paragraphs = symlr.derive("abs(z + w)", noise="student(nu)").explain().latex().split("\n\n")
    headings = tuple(rf"\paragraph{{{title}.}}" for title in SECTIONS)
    body = "\n\n".join(paragraph for paragraph in paragraphs if paragraph.startswith(headings))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "page.tex").write_text(PAGE.replace("BODY", body), "ascii")
        for command in ("pdflatex -halt-on-error page.tex", "pdftoppm -png -gray -r 130 -singlefile page.pdf page"):
            subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
        page = Image.open(Path(folder, "page.png")).convert("L")
    picture = ImageOps.expand(page.crop(ImageOps.invert(page).getbbox()), MARGIN, fill="white")
    options.out.mkdir(parents=True, exist_ok=True)
    picture.quantize(16).save(options.out / "derivation.png", optimize=True)
