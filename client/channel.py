"""Connects to a gateway, in plain text, over TLS or over mutual TLS."""

import grpc

from floorcast.settings.serve import Client

OPTIONS = (
    # Spreads calls over the replicas behind a name that has an address for each.
    ("grpc.lb_policy_name", "round_robin"),
    # By default, a gateway that had been down would not be tried for up to two minutes.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # Each client has its own connection, so that several reach several workers.
    ("grpc.use_local_subchannel_pool", 1),
)


def open_channel(address: str, settings: Client) -> grpc.Channel:
    files = (settings.ca_file, settings.key_file, settings.cert_file)
    if not (settings.tls or any(files)):
        return grpc.insecure_channel(address, OPTIONS)
    pems = (file.read_bytes() if file else None for file in files)
    return grpc.secure_channel(address, grpc.ssl_channel_credentials(*pems), OPTIONS)
