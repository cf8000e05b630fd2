"""The gateway, and how commands reach one."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from floorcast.settings.section import Positive, Section

Port = Annotated[int, Field(ge=0, le=65535)]
# gRPC takes these as 32-bit integers, and times in milliseconds.
Bytes = Annotated[int, Field(ge=1024, le=2**30)]
Seconds = Annotated[float, Field(ge=0, le=2_000_000)]

# A running gateway keeps the values that it started with.
FIXED_AT_START = (
    "host", "port", "metrics_port", "workers", "tls", "tf_serving", "tf_serving_timeout_ms",
    "max_message_bytes", "max_streams", "max_connection_age_seconds", "preload_openrtb",
    "transport",
)  # fmt: skip


class ServerTls(Section):
    cert_file: Path
    """The gateway's certificate."""
    key_file: Path
    """The certificate's private key."""
    client_ca_file: Path | None = None
    """For mutual TLS: callers must show a certificate that one of these authorities signed."""


class ServeSettings(Section):
    """The gateway. An option of the same name on the command line wins."""

    host: str = Field(default="127.0.0.1", min_length=1)
    """The address to listen on. `"0.0.0.0"` listens everywhere."""
    port: Port = 50051
    """The gRPC port. `0` picks a free one. A port that is in use is an error."""
    metrics_port: Port = 0
    """The port for metrics and probes, on the same host. `0` picks a free one, so set it for
    Prometheus."""
    workers: int | None = Field(default=None, ge=1, le=256)
    """The number of worker processes. The default is one for each CPU."""
    transport: Literal["direct", "grpcio"] = "direct"
    """What speaks gRPC: libnghttp2 (`"direct"`), or gRPC's own, slower library."""
    tls: ServerTls | None = None
    """Turns TLS on, with the files below."""
    log_dir: Path | None = None
    """Where reported outcomes are logged. Without it, they are not."""
    preload_openrtb: bool = False
    """Load the OpenRTB parsers at the start. Otherwise each worker's first such call waits for
    them."""
    tf_serving: str | None = Field(default=None, min_length=1)
    """The address of a TF Serving that runs the models, as `HOST:PORT` or `unix:PATH`."""
    tf_serving_timeout_ms: Positive = 20
    """The longest wait for TF Serving."""
    max_message_bytes: Bytes = 4 * 2**20
    """The largest request. It also limits an OpenRTB request's user and page, times its number of
    `imp`s."""
    max_impressions: PositiveInt = 1000
    """The most impressions in a request."""
    max_field_bytes: PositiveInt = 16_384
    """The longest text field."""
    max_outcomes: PositiveInt = 10_000
    """The most outcomes in a batch."""
    max_streams: int = Field(default=256, ge=1, le=4096)
    """The most open streams for each worker."""
    max_backlog_ms: Positive = 50
    """A call that would wait longer than this is refused at once."""
    max_connection_age_seconds: Annotated[Seconds, Field(gt=0)] = 300
    """After this time callers are asked to reconnect, so that new replicas get traffic."""
    drain_delay_seconds: Seconds = 1
    """How long a stopping gateway serves on. Make it as long as your balancer takes to notice."""
    drain_timeout_seconds: Seconds = 10
    """How long the calls that are under way then get to finish."""


class ClientSettings(Section):
    """How `floorcast score --server` reaches a gateway."""

    tls: bool = False
    """Use TLS. Naming any of the files below does so too."""
    ca_file: Path | None = None
    """Who signed the gateway's certificate. By default, the public authorities are trusted."""
    cert_file: Path | None = None
    """The caller's own certificate, for mutual TLS."""
    key_file: Path | None = None
    """That certificate's private key."""

    @model_validator(mode="after")
    def _certificate_has_a_key(self) -> Self:
        if (self.cert_file is None) != (self.key_file is None):
            raise ValueError("cert_file and key_file go together")
        return self
