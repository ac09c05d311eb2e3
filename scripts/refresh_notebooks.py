"""Run the notebooks, and store them with their new outputs."""

import argparse
import base64
import io
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image

NOTEBOOKS = Path(__file__).resolve().parents[1] / "notebooks"
PROGRESS_BAR = "application/vnd.jupyter.widget-view+json"


def run(path: Path) -> nbformat.NotebookNode:
    """Execute a notebook in an empty folder, and return it with no trace of this machine or this run."""
    notebook = nbformat.read(path, as_version=4)
    with tempfile.TemporaryDirectory() as folder:
        NotebookClient(notebook, record_timing=False, store_widget_state=False).execute(cwd=folder)
    notebook.metadata = {"kernelspec": notebook.metadata.kernelspec, "language_info": {"name": "python"}}
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if _tidy(output)]
    return notebook


def _tidy(output: nbformat.NotebookNode) -> bool:
    """Shrink an output's picture, and tell whether to keep the output."""
    if output.get("name") == "stderr":  # warnings name local paths
        print(output.text, end="", file=sys.stderr)
        return False
    data = output.get("data", {})
    if "image/png" in data:
        picture, smaller = Image.open(io.BytesIO(base64.b64decode(data["image/png"]))), io.BytesIO()
        picture.convert("RGB").quantize(256).save(smaller, "png", optimize=True)
        data["image/png"] = base64.b64encode(smaller.getvalue()).decode()
    return PROGRESS_BAR not in data


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path, help="by default, all in notebooks/")
    for path in parser.parse_args().notebooks or sorted(NOTEBOOKS.glob("*.ipynb")):
        print(f"Running {path.name}", flush=True)
        refreshed = run(path)
        nbformat.write(refreshed, path)
