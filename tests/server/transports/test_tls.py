import grpc
import pytest
import trustme

from floorcast.client import FloorClient, Tls
from floorcast.errors import FloorcastError
from floorcast.protos.floors_pb2 import REASON_NO_MODEL
from tests.commands import floorcast
from tests.gateway import PATIENCE, Gateway, floors_request


def issue(folder, name):
    """Write a new authority's certificate, and a certificate and key that it has signed."""
    authority = trustme.CA()
    issued = authority.issue_cert("127.0.0.1")
    files = [folder / f"{name}{suffix}" for suffix in ("-ca.pem", ".pem", ".key")]
    pems = (authority.cert_pem, issued.cert_chain_pems[0], issued.private_key_pem)
    for pem, file in zip(pems, files, strict=True):
        pem.write_to_path(file)
    return files


def is_answered(gateway, **tls):
    with FloorClient(gateway.address, timeout=PATIENCE, tls=Tls(**tls)) as client:
        answer = client.get_floors(floors_request())
    assert answer.error is None or answer.error.code() == grpc.StatusCode.UNAVAILABLE
    return answer.floors[0].reason == REASON_NO_MODEL


def test_tls_and_a_renewed_certificate(tmp_path):
    authority, certificate, key = issue(tmp_path, "server")
    settings = f'serve.tls = {{cert_file = "{certificate}", key_file = "{key}"}}'
    with Gateway(tmp_path, tmp_path, settings) as gateway:
        assert is_answered(gateway, ca_file=authority)
        assert not is_answered(gateway)
        assert not is_answered(gateway, tls=True)
        assert gateway.get("/readyz")[0] == 200
        key.write_text("half written")
        assert is_answered(gateway, ca_file=authority)
        issue(tmp_path, "server")
        assert is_answered(gateway, ca_file=authority)


def test_mutual_tls(tmp_path):
    authority, certificate, key = issue(tmp_path, "server")
    callers, caller, caller_key = issue(tmp_path, "caller")
    _, stranger, stranger_key = issue(tmp_path, "stranger")
    settings = f"""
        serve.tls = {{cert_file="{certificate}", key_file="{key}", client_ca_file="{callers}"}}
        client = {{ca_file = "{authority}", cert_file = "{caller}", key_file = "{caller_key}"}}
    """
    with Gateway(tmp_path, tmp_path, settings) as gateway:
        assert is_answered(gateway, ca_file=authority, cert_file=caller, key_file=caller_key)
        assert not is_answered(gateway, ca_file=authority)
        assert not is_answered(
            gateway, ca_file=authority, cert_file=stranger, key_file=stranger_key
        )
        (tmp_path / "in.csv").write_text("placement_id,current_floor\na,0.7\n")
        files = (tmp_path / "in.csv", "--out", tmp_path / "out.csv", "--config", gateway.config)
        done = floorcast("score", *files, "--auction", "first", "--server", gateway.address)
        assert "1 no_model" in done.stdout


def test_a_key_of_another_certificate_stops_the_start(tmp_path):
    certificate, key = issue(tmp_path, "one")[1], issue(tmp_path, "two")[2]
    with pytest.raises(FloorcastError, match="not a PEM certificate and its unencrypted key"):
        Gateway(tmp_path, tmp_path, f'serve.tls = {{cert_file="{certificate}", key_file="{key}"}}')
