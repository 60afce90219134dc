"""Makes a vector for each row of a table of items, with a sentence encoder from a model hub.

    pip install sentence-transformers
    python make_vectors.py products.csv vectors.npy --columns title,description
    reel train --data orders.csv --items products.csv items.vectors=vectors.npy

Run it again for each newer table, with the same model and columns.
"""

import argparse
import csv
from pathlib import Path

import numpy as np
from sentence_transformers import SentenceTransformer


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("table", type=Path, help="CSV in UTF-8, with a header")
    parser.add_argument("output", type=Path, help="a .npy file")
    parser.add_argument("--columns", required=True, help="those to encode, with commas between")
    parser.add_argument("--delimiter", default=",")
    parser.add_argument(
        "--model",
        default="sentence-transformers/all-MiniLM-L6-v2",
        help="a name on the Hugging Face Hub, or a folder; the default is for English",
    )
    arguments = parser.parse_args()

    columns = arguments.columns.split(",")
    with arguments.table.open(newline="", encoding="utf-8-sig") as file:
        table = csv.DictReader(file, delimiter=arguments.delimiter, restval="")
        if missing := [name for name in columns if name not in (table.fieldnames or [])]:
            parser.error(f"{arguments.table} has no column {missing[0]!r}")
        # Reel passes over empty rows too.
        texts = [". ".join(row[name] for name in columns) for row in table if any(row.values())]
    vectors = SentenceTransformer(arguments.model).encode(texts, show_progress_bar=True)
    np.save(arguments.output, vectors.astype(np.float16))
    print(f"Saved {len(vectors)} vectors of {vectors.shape[1]} numbers in {arguments.output}")


if __name__ == "__main__":
    main()
