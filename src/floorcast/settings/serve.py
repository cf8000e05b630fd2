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
    key_file: Path
    # If set, callers must show a certificate that one of these authorities signed.
    client_ca_file: Path | None = None


class ServeSettings(Section):
    host: str = Field(default="127.0.0.1", min_length=1)
    port: Port = 50051
    metrics_port: Port = 0
    workers: int | None = Field(default=None, ge=1, le=256)
    transport: Literal["direct", "grpcio"] = "direct"
    tls: ServerTls | None = None
    log_dir: Path | None = None
    preload_openrtb: bool = False
    tf_serving: str | None = Field(default=None, min_length=1)
    tf_serving_timeout_ms: Positive = 20
    max_message_bytes: Bytes = 4 * 2**20
    max_impressions: PositiveInt = 1000
    max_field_bytes: PositiveInt = 16_384
    max_outcomes: PositiveInt = 10_000
    max_streams: int = Field(default=256, ge=1, le=4096)
    max_backlog_ms: Positive = 50
    max_connection_age_seconds: Annotated[Seconds, Field(gt=0)] = 300
    drain_delay_seconds: Seconds = 1
    drain_timeout_seconds: Seconds = 10


class ClientSettings(Section):
    # Naming any file turns TLS on too. Without `ca_file`, gRPC's public authorities are trusted.
    tls: bool = False
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None

    @model_validator(mode="after")
    def _certificate_has_a_key(self) -> Self:
        if (self.cert_file is None) != (self.key_file is None):
            raise ValueError("cert_file and key_file go together")
        return self
