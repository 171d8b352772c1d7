"""Who the server answers. The requests go straight to the application, with no socket."""

import re
import socket

import pytest

pytest.importorskip("fastapi", reason="needs the 'label' extra")
pytest.importorskip("httpx", reason="needs httpx for FastAPI's test client")

from fastapi.testclient import TestClient

from partwise.support.errors import InputError
from partwise.tasks.demo.synthetic import write_figures
from partwise.tasks.labelling import Session
from partwise.web.app import create_app
from partwise.web.server import serve

TOKEN = "the-token"


@pytest.fixture
def session(tmp_path):
    return Session(write_figures(tmp_path, 2).path, learn=False)


@pytest.fixture
def client(session):
    return TestClient(create_app(session, TOKEN), "http://127.0.0.1:8123", follow_redirects=False)


@pytest.mark.parametrize(
    "path",
    ["/", "/?token=", "/?token=other", "/?token=é", "/status", "/other/page/main.js", "/docs"],
)
def test_nothing_is_served_without_the_token(client, path):
    assert client.get(path).status_code == 403


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"origin": "http://127.0.0.1:8123"}, 200),
        ({"host": "localhost:9000", "origin": "http://localhost:9000"}, 200),
        ({"host": "other.invalid:8123"}, 403),
        ({"host": "localhost.invalid"}, 403),
        ({"origin": "http://127.0.0.1:8124"}, 403),
        ({"origin": "null"}, 403),
        ({"content-length": "999999999"}, 413),
    ],
)
def test_host_origin_and_length_are_checked(client, headers, status):
    assert client.post(f"/{TOKEN}/finish/stop", headers=headers).status_code == status


def test_the_ticket_works_once(client):
    path = f"/?ticket={client.app.ticket}"
    assert client.get(path).headers["location"] == f"/?token={TOKEN}"
    assert client.get(path).status_code == 403


def test_the_page_loads_only_its_own_files(client):
    page = client.get(f"/?token={TOKEN}")
    assert "default-src 'self'" in page.headers["content-security-policy"]
    links = re.findall(r'(?:src|href)="(.*?)"', page.text)
    assert links
    assert all(link.startswith(f"/{TOKEN}/") and client.get(link).is_success for link in links)


@pytest.mark.parametrize(
    "path", ["pictures/2", "pictures/-1/tiles/0/0/0", "pictures/labels.json", "page/..%2Fapp.py"]
)
def test_only_the_chosen_pictures_are_served(client, path):
    assert client.get(f"/{TOKEN}/pictures/1/tiles/0/0/0").headers["content-type"] == "image/png"
    assert client.get(f"/{TOKEN}/{path}").is_client_error


def test_refusals_say_why(client):
    picture = client.get(f"/{TOKEN}/pictures/0").json()

    def accept(**changes):
        return client.post(f"/{TOKEN}/pictures/0/accept", json=picture | changes)

    assert accept(revision="").status_code == 409
    assert "no points" in accept(objects=[]).json()["error"]
    assert "Malformed" in accept(objects=[{"xy": [["a", 1]], "visible": []}]).json()["error"]
    assert accept().json() == {"revision": picture["revision"]}


def test_a_port_in_use_is_bad_input(session):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="--port"):
        serve(session, taken.getsockname()[1], print, browser=False)
