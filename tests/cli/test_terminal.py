import io
import json
import sys

import pytest

from graphrec.cli.terminal import print_json


@pytest.mark.parametrize("encoding", ["ascii", "cp1252", "utf-8"])
def test_json_output_is_valid_in_any_output_encoding(monkeypatch, encoding):
    output = io.BytesIO()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(output, encoding, "backslashreplace", write_through=True))
    print_json({"name": "Café 龍 🎮"})
    assert json.loads(output.getvalue()) == {"name": "Café 龍 🎮"}
