"""Every secret here is made up at run time, from a seed."""

import base64
import json
import random
import string
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moot.snapshot.secrets import is_credential_file, mask, redact

ALNUM = string.ascii_letters + string.digits
SHAPES = [
    ("sk-ant-api03-", ALNUM + "-_", 95),
    ("sk-proj-", ALNUM + "-_", 120),
    ("sk-", ALNUM, 48),
    ("sk-or-v1-", "0123456789abcdef", 64),
    ("AIza", ALNUM + "-_", 35),
    ("AKIA", string.ascii_uppercase + "234567", 16),
    ("ghp_", ALNUM, 36),
    ("github_pat_", ALNUM + "_", 82),
    ("glpat-", ALNUM, 20),
    ("xoxb-1234567890-", ALNUM, 24),
    ("sk_live_", ALNUM, 24),
    ("hf_", ALNUM, 34),
    ("moot_", ALNUM + "-_", 43),
    ("aws_secret_access_key = ", ALNUM + "+/", 40),
]
BEFORE = ["", " ", "=", '"', "\\n", "%20", "\n-", "Bearer ", "é", "\ufeff", "\0", "KEY_"]
AFTER = ["", "\n", "\r\n", '"', "\\n", ",", " é", "."]
QUOTINGS = [
    lambda pem: pem,
    lambda pem: pem.replace("\n", "\r\n"),
    lambda pem: pem.replace("\n", " "),
    lambda pem: textwrap.indent(pem, "    # "),
    lambda pem: pem.replace("-\n", "-\nProc-Type: 4,ENCRYPTED\n\n", 1),
    lambda pem: json.dumps(pem),
    lambda pem: json.dumps(json.dumps(pem)),
    lambda pem: json.dumps(pem).replace("/", "\\/"),
    lambda pem: " +\n".join(f'    "{line}\\n"' for line in pem.splitlines()),
]


def private_key(seed, size=300):
    lines = textwrap.wrap(base64.b64encode(random.Random(seed).randbytes(size)).decode(), 64)
    return "\n".join(["-----BEGIN RSA PRIVATE KEY-----", *lines, "-----END RSA PRIVATE KEY-----\n"]), lines


@pytest.mark.parametrize(("prefix", "alphabet", "length"), SHAPES, ids=[shape[0] for shape in SHAPES])
@given(seed=st.integers(), before=st.sampled_from(BEFORE), after=st.sampled_from(AFTER))
def test_a_token_is_masked_and_nothing_around_it(prefix, alphabet, length, seed, before, after):
    secret = "".join(random.Random(seed).choices(alphabet, k=length))
    text = before + prefix + secret + after
    masked, kinds = mask(text.encode())
    assert len(kinds) == 1
    assert len(masked) == len(text.encode())
    assert masked.startswith(before.encode()) and masked.endswith(f"***{after}".encode())
    assert secret[:8].encode() not in masked
    assert mask(masked) == (masked, [])
    assert secret[:8] not in redact(text) and secret[-8:] not in redact(text)


@given(seed=st.integers(), size=st.integers(48, 700), quote=st.sampled_from(QUOTINGS))
def test_a_private_key_is_masked_however_it_is_quoted(seed, size, quote):
    pem, lines = private_key(seed, size)
    text = f"before\n{quote(pem)}\nafter"
    masked, kinds = mask(text.encode())
    assert kinds == ["private key"]
    assert [len(line) for line in masked.splitlines()] == [len(line) for line in text.splitlines()]
    assert masked.startswith(b"before\n") and masked.endswith(b"\nafter")
    for cleaned in (masked.decode(), redact(text)):
        assert not any(line[at : at + 8] in cleaned for line in lines for at in range(len(line) - 7))


def test_a_masked_key_leaves_its_json_valid_and_the_certificate_beside_it():
    pem, _ = private_key(1)
    certificate = private_key(2)[0].replace("RSA PRIVATE KEY", "CERTIFICATE")
    masked = json.loads(mask(json.dumps({"key": pem + certificate}).encode())[0])
    assert "MASKED-BY-MOOT" in masked["key"] and masked["key"].endswith(certificate)


def test_a_key_that_was_cut_short_is_masked():
    pem, lines = private_key(1)
    assert lines[1].encode() not in mask(pem[:200].encode())[0]


@pytest.mark.parametrize(
    "text",
    [
        'HEAD = "-----BEGIN PRIVATE KEY-----"\ndef parse(text): return text\nFOOT = "-----END PRIVATE KEY-----"',
        "class=task-4f9a8b7c6d5e4f3a2b1c0d9e8f7a6b5c4d3e",
        "OPENAI_API_KEY=sk-" + "x" * 48,
        "ANTHROPIC_API_KEY=sk-ant-put-your-own-key-in-this-place",
        "AKIAIOSFODNN7EXAMPLE",
        "moot_services_local_stack_reads_its_own_settings",
        "commit 4f9a8b7c6d5e4f3a2b1c0d9e8f7a6b5c4d3e2f1a",
        "token = lexer.next_token(); password: str; max_tokens=20000000; api_key=settings.key1",
        "secret = sha256_digest(data), on http://localhost:8080/a@b. Basic authentication is off.",
    ],
)
def test_what_only_resembles_a_secret_is_left(text):
    assert mask(text.encode()) == (text.encode(), [])
    assert redact(text) == text


@pytest.mark.parametrize(
    ("text", "redacted"),
    [
        ("postgresql://me:hunter2@db/moot failed", "postgresql://me:[redacted]@db/moot failed"),
        ("redis://:p@ss@cache:6379", "redis://:[redacted]@cache:6379"),
        ("Authorization: Bearer abcDEF1234567890abcd.", "Authorization: Bearer [redacted]."),
        ('{"api_key": "lab-0123456789"}', '{"api_key": "[redacted]"}'),
        ("GET /v1?key=abc123def456&alt=sse", "GET /v1?key=[redacted]&alt=sse"),
        ("run DB_PASSWORD=c0rrect-horse make", "run DB_PASSWORD=[redacted] make"),
    ],
)
def test_prose_loses_more_than_files_do(text, redacted):
    assert redact(text) == redacted
    assert redact(redacted) == redacted
    assert mask(text.encode())[1] == []


@given(st.binary(), st.text(st.characters(codec=None, exclude_characters=":= ")))
def test_anything_else_passes_unchanged(data, text):
    assert mask(data) == (data, [])
    assert redact(text) == text


@pytest.mark.parametrize(
    "path", [".env", "api/.env.local", "prod.env", ".ENV", "a/.aws/credentials", "id_ed25519", "tls.key", "x.tfstate"]
)
def test_credential_files(path):
    assert is_credential_file(path)


@pytest.mark.parametrize(
    "path", [".env.example", ".env.local.sample", "example.env", "env.py", "id_rsa.pub", "secrets.py", "ca.pem"]
)
def test_other_files(path):
    assert not is_credential_file(path)
