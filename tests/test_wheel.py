"""The wheel, which must work without the checkout."""

import runpy
import zipfile

from hatchling.builders.wheel import WheelBuilder

from tests.support.manual import ROOT

PACKAGED_DIRECTORIES = {"graphrec": "graphrec", "cypher": "graphrec/cypher", "loaders": "graphrec/loaders"}


def test_the_wheel_holds_every_file_that_the_product_reads(tmp_path):
    [wheel_path] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel_path) as wheel:
        packaged_names = {name for name in wheel.namelist() if ".dist-info/" not in name}
        wheel.extractall(tmp_path)

    assert packaged_names == {
        f"{target}/{path.relative_to(ROOT / source).as_posix()}"
        for source, target in PACKAGED_DIRECTORIES.items()
        for path in (ROOT / source).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    resources = runpy.run_path(str(tmp_path / "graphrec/resources.py"))
    assert resources["CYPHER_DIRECTORY"] == tmp_path / "graphrec/cypher"
    assert resources["LOADERS_DIRECTORY"] == tmp_path / "graphrec/loaders"
