"""Finds unmistakable secrets: credential files by name, and private keys and providers' tokens by their shape.

A project's files are masked only where no doubt is possible, since its tests must still run. Prose that Moot saves
or prints is redacted more broadly. Both take time in proportion to their input, whatever it holds.
"""

import re
import string
from collections.abc import Iterator

Span = tuple[int, int, str]  # start, end, and what kind of secret lies between

MASK = b"MASKED-BY-MOOT"
REDACTED = "[redacted]"
PRIVATE_KEY = "private key"

_CREDENTIAL_FILE = re.compile(
    r"""(?:^|/)(?:
        \.env(?![^/]*[._-](?:example|sample|template|tmpl|dist|defaults|schema|d\.ts)$)(?:[._-][^/]*)?
      | (?!(?:example|sample|template)\.env$)[^/]+\.env
      | \.envrc | \.dev\.vars | [._]netrc | \.npmrc | \.pypirc | \.pgpass | \.my\.cnf | \.git-credentials | \.htpasswd
      | \.vault[-_](?:token|pass) | \.s3cfg | \.boto | \.dockercfg | \.docker/config\.json | kubeconfig
      | id_(?:rsa|dsa|ecdsa|ed25519)(?:_sk)?
      | \.?(?:credentials|secrets)\.(?:json|toml|ya?ml|tfrc\.json)
      | (?:client_secret|service[-_]account[-_]key)[^/]*\.json | application_default_credentials\.json
      | [^/]+\.(?:key|p8|p12|pfx|ppk|jks|keystore|keytab|kdbx|tfstate|tfstate\.backup)
      | \.(?:ssh|aws|gnupg|kube)/.*
    )$""",
    re.VERBOSE | re.IGNORECASE,
)

# Each is one run of at least 20 letters, digits, '-' and '_'.
_TOKENS = {
    "Anthropic key": r"sk-ant-[a-z]{3,6}\d\d-[\w-]{20,}",
    "OpenRouter key": r"sk-or-v1-[0-9a-f]{32,}",
    "API key": r"sk-(?:proj|svcacct|admin|ant)-[\w-]{20,}|sk-[A-Za-z0-9]{32,}",
    "Google key": r"AIza[\w-]{35,}|GOCSPX-[\w-]{28,}",
    "AWS key": r"A[KS]IA[A-Z0-9]{16}(?![A-Za-z0-9])",
    "GitHub token": r"gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{50,}",
    "GitLab token": r"glpat-[\w-]{20,}",
    "Slack token": r"xox[abeprs]-\d[\w-]{18,}|xapp-\d-[\w-]{20,}",
    "Stripe key": r"[sr]k_live_[A-Za-z0-9]{20,}|whsec_[A-Za-z0-9]{32,}",
    "Hugging Face token": r"hf_[A-Za-z0-9]{34,}",
    "Groq key": r"gsk_[A-Za-z0-9]{48,}",
    "xAI key": r"xai-[A-Za-z0-9]{60,}",
    "npm token": r"npm_[A-Za-z0-9]{36,}",
    "PyPI token": r"pypi-AgE[\w-]{50,}",
    "DigitalOcean token": r"do[opr]_v1_[0-9a-f]{64}",
    "Moot token": r"moot_[\w-]{43}(?![\w-])",
    "age key": r"AGE-SECRET-KEY-1[A-Z0-9]{58}",
}
_AWS_LABEL = "aws_secret_access_key|AWS_SECRET_ACCESS_KEY"
_TOKEN = re.compile("|".join([*_TOKENS.values(), _AWS_LABEL]).encode())  # without groups, which slow the search
_KINDS = {kind: re.compile(pattern.encode()) for kind, pattern in _TOKENS.items()}
_AWS_VALUE = re.compile(rb"""[\\"' \t]{0,20}[=:][\\"' \t]{0,20}([A-Za-z0-9/+]{40})(?![A-Za-z0-9/+])""")
_MID_WORD = re.compile(rb"(?<=[A-Za-z0-9])(?<!\\[nrt])(?<!%[0-9A-Fa-f]{2})")
_PLACEHOLDER = re.compile(rb"EXAMPLE|(.)\1{15}$|^[a-z_-]+$|^[^-_]+[-_][A-Z_-]+$")
_WORD_BYTES = (string.ascii_letters + string.digits + "-_").encode()
_WORDS = bytes(ord("w" if byte in _WORD_BYTES else " ") for byte in range(256))

_KEY_HEADER = re.compile(rb"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----")
_BASE64 = rb"(?<!\\)(?:[A-Za-z0-9+/=]|\\/)"  # never the n of an escaped line end
_KEY_LINE = re.compile(rb"(?:(?!-----).){0,300}?(%s{32,}+)" % _BASE64, re.DOTALL)
_KEY_FOOTER = re.compile(rb"(?:(?!-----).){0,300}(?=-----END )", re.DOTALL)
_KEY_REST = re.compile(rb"""%s{2,}+(?=[\s\\"'`<]|$)""" % _BASE64)

_IN_PROSE = re.compile(
    r"""(
        ://[^\s/:@]{0,200}: (?=[^\s/]{1,500}@)
      | \b(?:bearer|basic)[ ] (?=[\w.~+/=-]{16})(?=[\w.~+/=-]{0,100}[\d=])
      | (?:api[_-]?key|secret|token|passw(?:or)?d|(?:access|secret|private)[_-]?key|[?&]key)["']?[ ]?[=:][ ]?["']?
        (?=[\w~+/=!#%^*-]{8})(?=[\w~+/=!#%^*-]{0,100}\d)(?![\w.]{1,100}[(\[])(?![\d_]{1,20}\b)
    )(?:(?<=:)[^\s/]{1,500}(?=@)|[^\s"'`,;&<>()]*[^\s"'`,;&<>().])""",
    re.VERBOSE | re.IGNORECASE,
)


def is_credential_file(path: str) -> bool:
    return _CREDENTIAL_FILE.search(path) is not None


def mask(data: bytes) -> tuple[bytes, list[str]]:
    """`data` with its secrets blanked out, and their kinds. Its length and its lines stay as they were."""
    spans = [*_private_keys(data), *_tokens(data)]
    if not spans:
        return data, []
    masked = bytearray(data)
    for start, end, _ in spans:
        masked[start:end] = (MASK if end - start >= len(MASK) else b"").ljust(end - start, b"*")
    return bytes(masked), sorted({kind for _, _, kind in spans})


def redact(text: str) -> str:
    """`text` without secrets, passwords in URLs, or values that are labelled as a key, token or password."""
    data = text.encode(errors="surrogatepass")
    pieces, done = [], 0
    for start, end, _ in sorted([*_private_keys(data), *_tokens(data)]):
        if start >= done:
            pieces += [data[done:start], REDACTED.encode()]
        done = max(done, end)
    text = b"".join([*pieces, data[done:]]).decode(errors="surrogatepass")
    return _IN_PROSE.sub(rf"\1{REDACTED}", text)


def _tokens(data: bytes) -> Iterator[Span]:
    """Looks only inside long words. Finding those first is several times quicker than the pattern alone."""
    words = data.translate(_WORDS)
    end = 0
    while (start := words.find(b"wwwwwwwwwwwwwwwwwwww", end)) >= 0:
        if (end := words.find(b" ", start)) < 0:
            end = len(data)
        if _TOKEN.search(data, start, end):
            yield from _tokens_in_word(data, start, end)


def _tokens_in_word(data: bytes, start: int, end: int) -> Iterator[Span]:
    for match in _TOKEN.finditer(data, start, end):
        kind = next((kind for kind, pattern in _KINDS.items() if pattern.fullmatch(match[0])), None)
        if kind is None:
            if (value := _AWS_VALUE.match(data, match.end())) and not _PLACEHOLDER.search(value[1]):
                yield *value.span(1), "AWS key"
        elif not _MID_WORD.match(data, match.start()) and not _PLACEHOLDER.search(match[0]):
            yield *match.span(), kind


def _private_keys(data: bytes) -> Iterator[Span]:
    """The lines of base64 after a key's header, however they are quoted. Code that only names the header is left."""
    for header in _KEY_HEADER.finditer(data) if b"PRIVATE KEY" in data else ():
        lines, position = [], header.end()
        while line := _KEY_LINE.match(data, position):
            lines.append(line.span(1))
            position = line.end()
        if any(re.search(rb"\d", data[start:end]) for start, end in lines):
            if footer := _KEY_FOOTER.match(data, position):
                lines += [rest.span() for rest in _KEY_REST.finditer(data, position, footer.end())]
            yield from ((start, end, PRIVATE_KEY) for start, end in lines)
