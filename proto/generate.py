"""Regenerate the code for every file under proto/. With --check, change nothing and fail if it is out of date."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PROTO = Path(__file__).resolve().parent
PACKAGE = Path("hedgerow_services/v1")
TARGET = PROTO.parent / "services" / PACKAGE


def protoc(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", f"--proto_path={PROTO}", *arguments], check=True)


def generate(root: Path) -> Path:
    """Write the package beneath `root`, and return its folder."""
    package = root / PACKAGE
    protoc(f"--python_out={root}", f"--pyi_out={root}", *sorted((PROTO / PACKAGE).glob("*.proto")))
    protoc(f"--descriptor_set_out={package / 'open_inference.binpb'}", PROTO / "inference/open_inference.proto")
    (package / "__init__.py").write_text('"""Generated from proto/ by `python proto/generate.py`. Do not edit."""\n')
    return package


def contents(folder: Path) -> set[tuple[str, bytes]]:
    return {(path.name, path.read_bytes()) for path in folder.iterdir() if path.is_file()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    with tempfile.TemporaryDirectory() as scratch:
        fresh = generate(Path(scratch))
        if not check:
            shutil.rmtree(TARGET, ignore_errors=True)
            shutil.copytree(fresh, TARGET)
        elif stale := sorted({name for name, _ in contents(fresh) ^ contents(TARGET)}):
            sys.exit(f"out of date: {', '.join(stale)}; run `python proto/generate.py`")


if __name__ == "__main__":
    main()
