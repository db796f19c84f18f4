import json

import pytest

from symrepl._formats.files import read_traces


@pytest.fixture
def write(tmp_path):
    """Save bytes or text as they are, or each record as a line of JSON."""

    def write(*records):
        content = records[0] if isinstance(records[0], bytes | str) else "\n".join(map(json.dumps, records))
        path = tmp_path / "runs.dat"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def read(write):
    return lambda *records: list(read_traces(write(*records)))


@pytest.fixture
def read_one(read):
    def read_one(*records):
        (found,) = read(*records)
        if isinstance(found, Exception):
            raise found
        return found

    return read_one
