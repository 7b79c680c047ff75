from importlib.util import find_spec

import pytest

from symlr.files import body, read_matrix


@pytest.fixture(params=["pyarrow", "pandas"])
def read(request, tmp_path, monkeypatch):
    """Read some text or bytes as a file, once with each of the libraries that parse."""
    if request.param == "pandas":
        monkeypatch.setattr(body, "find_spec", lambda _: None)
    elif not find_spec("pyarrow"):
        pytest.skip("needs the extra files")

    def read(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_matrix(tmp_path / name, **options)

    return read
