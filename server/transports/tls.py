"""The gateway's certificate, which is read again whenever its files change."""

import ssl

import grpc

from floorcast.errors import FloorcastError
from floorcast.server.log import log
from floorcast.settings.serve import ServerTls

Pems = tuple[bytes, bytes, bytes | None]


def server_credentials(tls: ServerTls) -> grpc.ServerCredentials:
    """Raises FloorcastError if the files are not usable now. Later faults keep the last good."""
    seen = _read(tls)

    def renewed() -> grpc.ServerCertificateConfiguration | None:
        nonlocal seen
        try:
            previous, seen = seen, _read(tls)
        except FloorcastError:
            return None  # Midway through a renewal, perhaps.
        try:
            return None if seen == previous else _configuration(tls, seen)
        except FloorcastError as error:
            log("certificate_refused", "error", cause=str(error))
            return None

    return grpc.dynamic_ssl_server_credentials(
        _configuration(tls, seen),
        renewed,  # type: ignore[arg-type]
        require_client_authentication=tls.client_ca_file is not None,
    )


def _read(tls: ServerTls) -> Pems:
    try:
        authorities = tls.client_ca_file.read_bytes() if tls.client_ca_file else None
        return tls.key_file.read_bytes(), tls.cert_file.read_bytes(), authorities
    except OSError as error:
        raise FloorcastError(f"serve.tls: {error.filename}: {error.strerror}") from None


def _configuration(tls: ServerTls, pems: Pems) -> grpc.ServerCertificateConfiguration:
    # gRPC would accept anything here, and then fail every handshake.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    fault = f"{tls.cert_file} and {tls.key_file} are not a PEM certificate and its unencrypted key"
    try:
        context.load_cert_chain(tls.cert_file, tls.key_file, password="")
        if tls.client_ca_file:
            fault = f"{tls.client_ca_file} holds no PEM certificate"
            context.load_verify_locations(tls.client_ca_file)
    except OSError:
        raise FloorcastError(f"serve.tls: {fault}") from None
    key, certificate, authorities = pems
    return grpc.ssl_server_certificate_configuration([(key, certificate)], authorities)
