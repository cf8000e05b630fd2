"""The gateway's certificate, which is read again whenever its files change."""

import ssl
import threading

from floorcast.errors import FloorcastError
from floorcast.server.log import log
from floorcast.settings.serve import ServerTls

# The key, the certificate, and the authorities of callers.
Pems = tuple[bytes, bytes, bytes | None]


class Certificate:
    """Raises FloorcastError if the files are not usable now. Later faults keep the last good.

    Its methods read the disk, and are safe from any thread.
    """

    def __init__(self, tls: ServerTls) -> None:
        self._tls, self._lock = tls, threading.Lock()
        self.pems = self._seen = _read(tls)
        self._context = _context(tls)

    def context(self) -> ssl.SSLContext:
        self.renew()
        return self._context

    def renew(self) -> bool:
        """Take up the files if they are new and usable, and say whether they were."""
        with self._lock:
            try:
                previous, self._seen = self._seen, _read(self._tls)
            except FloorcastError:
                return False  # Midway through a renewal, perhaps.
            if self._seen == previous:
                return False
            try:
                self._context, self.pems = _context(self._tls), self._seen
            except FloorcastError as error:
                log("certificate_refused", "error", cause=str(error))
                return False
            return True


def _read(tls: ServerTls) -> Pems:
    try:
        authorities = tls.client_ca_file.read_bytes() if tls.client_ca_file else None
        return tls.key_file.read_bytes(), tls.cert_file.read_bytes(), authorities
    except OSError as error:
        raise FloorcastError(f"serve.tls: {error.filename}: {error.strerror}") from None


def _context(tls: ServerTls) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    # What HTTP/2 asks of TLS.
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.options |= ssl.OP_NO_RENEGOTIATION
    context.set_ciphers("ECDHE+AESGCM:ECDHE+CHACHA20")
    context.set_alpn_protocols(["h2"])
    fault = f"{tls.cert_file} and {tls.key_file} are not a PEM certificate and its unencrypted key"
    try:
        context.load_cert_chain(tls.cert_file, tls.key_file, password="")
        if tls.client_ca_file:
            fault = f"{tls.client_ca_file} holds no PEM certificate"
            context.load_verify_locations(tls.client_ca_file)
            context.verify_mode = ssl.CERT_REQUIRED
    except OSError:
        raise FloorcastError(f"serve.tls: {fault}") from None
    return context
