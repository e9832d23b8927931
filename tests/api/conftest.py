import pytest

from graphrec import Engine
from graphrec.api.app import create_app


@pytest.fixture(scope="session")
def openapi_document(tmp_path_factory):
    with Engine(tmp_path_factory.mktemp("openapi-home")) as engine:
        return create_app(engine).openapi()
