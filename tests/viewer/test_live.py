import json
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from thinktree.core.errors import InputError
from thinktree.viewer import follow


def get(url, path=None, **headers):
    parts = urlsplit(url)
    with closing(HTTPConnection(parts.netloc)) as connection:
        connection.request("GET", path or parts.path, headers=headers)
        reply = connection.getresponse()
        return reply.status, reply.headers["ETag"], reply.read().decode()


def test_it_serves_on_loopback_and_only_what_changed(record):
    with follow(lambda: record) as url:
        assert urlsplit(url).hostname == "127.0.0.1"
        assert "connect-src 'self'" in get(url)[2]
        _, tag, body = get(f"{url}run.json")
        assert json.loads(body)["answer"] == record["answer"]
        assert get(f"{url}run.json", **{"If-None-Match": tag}) == (304, tag, "")
        record["answer"] = "another"
        assert json.loads(get(f"{url}run.json", **{"If-None-Match": tag})[2])["answer"] == "another"


@pytest.mark.parametrize("host", ["example.test", "127.0.0.1.example.test", "localhost.example.test:80", ""])
def test_a_foreign_host_name_is_refused(host):
    with follow(lambda: pytest.fail("the run was read")) as url:
        assert get(url, Host=host)[0] == 403


@pytest.mark.parametrize("path", ["/", "/run.json", "/guess/run.json"])
def test_only_the_whole_address_works(path):
    with follow(lambda: pytest.fail("the run was read")) as url:
        status, _, body = get(url, path)
    assert status == 404
    assert urlsplit(url).path not in body


def test_a_taken_port_is_a_clear_error_and_is_free_afterwards(record):
    with follow(lambda: record) as first:
        port = urlsplit(first).port
        with pytest.raises(InputError, match=f"port {port}"), follow(lambda: record, port):
            pass
    with follow(lambda: record, port) as second:
        assert get(second)[0] == 200
    assert second != first
