"""Redis over TLS checks the server's certificate unless the URL says otherwise."""

import socket
import ssl
import subprocess
import threading
from contextlib import suppress

import pytest
import redis
from kombu.exceptions import OperationalError

from moot import celery_app


@pytest.fixture
def self_signed(tmp_path):
    """The port of a TLS listener whose certificate nobody vouches for."""
    pem = tmp_path / "server.pem"
    request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=127.0.0.1", "-keyout", pem, "-out", pem]
    subprocess.run(["openssl", *request], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)

    def serve():
        while listener.fileno() >= 0:
            with suppress(OSError):
                context.wrap_socket(listener.accept()[0], server_side=True).close()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(0.2)
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1]


def test_an_untrusted_certificate_is_refused(self_signed):
    with celery_app.create(f"rediss://127.0.0.1:{self_signed}/0") as app:
        with pytest.raises(OperationalError, match="CERTIFICATE_VERIFY_FAILED"):
            app.connection_for_write().ensure_connection(max_retries=0)
        with pytest.raises(redis.ConnectionError, match="CERTIFICATE_VERIFY_FAILED"):
            app.backend.client.ping()
